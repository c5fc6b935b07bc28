"""`mars` (Wan et al., 2025): cluster models by the energy of their most sensitive channels."""

import itertools

import torch
from torch import Tensor, nn

from coward.clusters import k_means
from coward.defences.rivals.peers import Comparison, PeerMethod
from coward.errors import InputError, check_number
from coward.network import Network
from coward.states import State, StateView

TOP_SHARE = 0.05


class Mars(PeerMethod):
    """Two clusters whose centres are closer than `tolerance` count as one."""

    signal = "energy"

    def __init__(self, network: Network, key: bytes, *, tolerance: float = 0.03) -> None:
        super().__init__(network, key)
        check_number("tolerance", tolerance, 0, 1000)
        self._tolerance = tolerance
        self._pairs = [
            (first, second)
            for (first, convolution), (second, norm) in itertools.pairwise(network.model.named_modules())
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            if norm.affine and norm.track_running_stats
        ]
        if not self._pairs:
            raise InputError("mars needs a model with convolutions that are followed by batch norm")

    def describe(self, state: State, broadcast: State) -> State:
        return {"energy": torch.cat([_top_energies(state, *pair) for pair in self._pairs])}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        energy = found["energy"]
        ordered = energy.sort(dim=1).values
        first = k_means(torch.cdist(ordered, ordered, p=1) / ordered.shape[1], 2) == 0
        flagged = torch.zeros_like(first)
        if first.any() and not first.all():
            one, other = (energy[members].mean(dim=0).sort().values for members in (first, ~first))
            if (one - other).abs().mean() > self._tolerance:
                flagged = first if one.sum() > other.sum() else ~first
        return Comparison(energy.mean(dim=1), flagged)


def _top_energies(state: StateView, convolution: str, norm: str) -> Tensor:
    """Each channel's Lipschitz bound, through its kernel and its batch norm."""
    gain = state[f"{norm}.weight"].double().abs() / (state[f"{norm}.running_var"].double() + 1e-5).sqrt()
    energy: Tensor = torch.linalg.svdvals(state[f"{convolution}.weight"].double().flatten(2))[:, 0] * gain
    return energy.topk(max(1, round(TOP_SHARE * len(energy)))).values
