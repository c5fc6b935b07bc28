"""`norm-clipping` (Sun et al., 2019): the mean of the updates, each clipped to a `bound`."""

from statistics import median

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.aggregator import Aggregator
from coward.errors import check_number
from coward.network import Network
from coward.states import State, StateView


class NormClipping(Aggregator):
    """A fixed bound suits one model only, so the default is the round's median norm."""

    def __init__(self, network: Network, key: bytes, *, bound: float | None = None) -> None:
        check_number("bound", bound or 0, 0, 1e9)
        self._bound = bound

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        bound = median(updates.norms.values()) if self._bound is None else self._bound
        return aggregation.clipped_mean(updates, step, bound)
