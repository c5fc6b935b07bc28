"""`alignins` (Xu et al., 2025): an update's angle to the model, and its agreement with the majority's signs."""

from statistics import median

import torch
from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.peers import FOLDED_SIZE, Comparison, PeerMethod
from coward.errors import check_number
from coward.network import Network
from coward.states import State, StateView

LARGEST_SHARE = 0.3


class AlignIns(PeerMethod):
    signal = "misalignment"

    def __init__(self, network: Network, key: bytes, *, radius: float = 1.0) -> None:
        super().__init__(network, key)
        check_number("radius", radius, 0, 100)
        self._radius = radius

    def describe(self, state: State, broadcast: State) -> State:
        update = self.update(state, broadcast)
        sample = update[:: -(-len(update) // FOLDED_SIZE)]
        largest = torch.zeros(len(sample), dtype=torch.bool)
        largest[sample.abs().topk(max(1, round(LARGEST_SHARE * len(sample)))).indices] = True
        angle = torch.cosine_similarity(update, self.network.schema.vector(broadcast), dim=0)
        return {"angle": angle, "signs": sample.sign().to(torch.int8), "largest": largest}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        agrees = found["signs"] == found["signs"].sum(dim=0).sign()
        agreement = (agrees * found["largest"]).sum(dim=1) / found["largest"].sum(dim=1)
        scores = torch.maximum(_deviation(found["angle"]), _deviation(agreement))
        return Comparison(scores, scores >= self._radius)

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        return aggregation.clipped_mean(updates, step, median(updates.norms.values()))


def _deviation(values: Tensor) -> Tensor:
    return (values - values.quantile(0.5)).abs() / values.std(correction=0).clamp(min=1e-12)
