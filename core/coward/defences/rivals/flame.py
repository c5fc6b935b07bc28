"""`flame` (Nguyen et al., 2022): keep the majority cluster of models, clip, and add noise."""

import torch

from coward import aggregation
from coward.aggregation import Updates
from coward.clusters import NOISE, by_density
from coward.defences.rivals.peers import Comparison, PeerMethod, cosines
from coward.errors import check_number
from coward.network import Network
from coward.states import State, StateView, digest


class Flame(PeerMethod):
    signal = "angle"

    def __init__(self, network: Network, key: bytes, *, noise: float = 0.001) -> None:
        super().__init__(network, key)
        check_number("noise", noise, 0, 1)
        self._noise = noise

    def describe(self, state: State, broadcast: State) -> State:
        return {"model": self.folded(self.network.schema.vector(state)), "norm": self.update(state, broadcast).norm()}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        angles = 1 - cosines(found["model"])
        outside = by_density(angles, len(sites) // 2 + 1) == NOISE  # only one cluster can be that large
        flagged = outside & ~outside.all()
        return Comparison(angles.quantile(0.5, dim=1), flagged, {"bound": found["norm"].quantile(0.5)})

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        bound = float(updates.decided.get("bound", max(updates.norms.values())))
        state = aggregation.clipped_mean(updates, step, bound)
        generator = torch.Generator().manual_seed(int.from_bytes(self.keyed.tag(digest(state))[:7]))
        for name in sorted(updates.schema.parameters):
            state[name] += self._noise * bound * torch.randn(state[name].shape, generator=generator)
        return state
