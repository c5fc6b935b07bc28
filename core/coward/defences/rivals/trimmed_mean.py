"""`trimmed-mean` (Yin et al., 2018): the mean of each coordinate, less a `share` at either end."""

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.aggregator import Aggregator
from coward.errors import check_number
from coward.network import Network
from coward.states import State, StateView


class TrimmedMean(Aggregator):
    def __init__(self, network: Network, key: bytes, *, share: float = 0.2) -> None:
        check_number("share", share, 0, 0.49)
        self._share = share

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        cut = int(self._share * len(updates.weights))
        return aggregation.by_coordinate(updates, step, lambda ordered: ordered[cut : len(ordered) - cut].mean(dim=0))
