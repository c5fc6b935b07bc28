"""`median` (Yin et al., 2018): the median of each coordinate."""

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.aggregator import Aggregator
from coward.states import State, StateView


class Median(Aggregator):
    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        return aggregation.by_coordinate(updates, step, aggregation.middle)
