"""`rfa` (Pillutla et al., 2022): the geometric median, by three steps of Weiszfeld's algorithm."""

from dataclasses import replace

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.aggregator import Aggregator
from coward.states import State, StateView

STEPS = 3
NEAREST = 1e-6


class Rfa(Aggregator):
    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        centre = updates.broadcast
        for number in range(1, STEPS + 1):
            weights = {
                site: weight / max(NEAREST, updates.schema.distance(updates.read(site), centre))
                for site, weight in updates.weights.items()
            }
            centre = aggregation.mean(replace(updates, weights=weights), step if number == STEPS else 1.0)
        return centre
