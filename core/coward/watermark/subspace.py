"""The inputs that each layer gets from the task's images, as far as the sites' updates reveal them.

A layer's update is a sum of its inputs, so its rows span them. A change of weights that is orthogonal to those rows
leaves the layer's output on the task as it was. The server can thus plant without harm, and without any data.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from coward.network import Network
from coward.network.layers import change_of, matrices, unit
from coward.states import State, StateView
from coward.watermark.keyed import Keyed

MIXES = 8  # of an update's rows stand for it
UPDATES = 16  # of a round are enough
RANK = 128
KEPT = 0.9  # of the subspace, from one round to the next
FREE_BELOW = 0.05  # times the mean energy: planting uses such a direction at half its gradient


class TaskSubspace:
    """Its memory holds, for each layer, orthogonal rows whose squared lengths are the energy along them."""

    name = "subspace"

    def __init__(self, network: Network, keyed: Keyed) -> None:
        self._mixes = {
            name: keyed.uniform(f"footprint {name}", MIXES, rows) - 0.5 for name, (rows, _) in matrices(network).items()
        }

    def sketch(self, state: StateView, broadcast: StateView) -> State:
        rows = {name: unit(mixes @ change_of(name, state, broadcast)) for name, mixes in self._mixes.items()}
        return {name: found.nan_to_num(0).half() for name, found in rows.items()}

    def learn(self, memory: StateView, sketches: Sequence[State]) -> State:
        updates = [sketch for sketch in sketches[:: -(-len(sketches) // UPDATES) or 1] if sketch]
        if not updates:
            return dict(memory)
        learned = {}
        for name in self._mixes:
            earlier = [KEPT**0.5 * memory[name]] if name in memory else []
            rows = torch.cat([*earlier, *(update[name] for update in updates)]).float()
            strongest = torch.linalg.eigh(rows @ rows.T)[1][:, -min(RANK, rows.shape[1]) :]
            learned[name] = (strongest.T @ rows).half()
        return learned


def project(gradient: Tensor, rows: Tensor | None) -> Tensor:
    """`gradient`, less what would move the layer's output on inputs along `rows`."""
    if rows is None or not rows.any():
        return gradient
    energies, flat = rows.square().sum(dim=1), gradient.flatten(1)
    along = flat @ rows.T / (energies + FREE_BELOW * energies.sum() / rows.shape[1])
    return (flat - along @ rows).view(gradient.shape)


@torch.no_grad()
def disturbance(weights: Sequence[Tensor], starts: Sequence[Tensor], rows: Sequence[Tensor | None]) -> float:
    """The share by which each layer's output on the task has moved since `starts`, added in squares."""
    shares = [
        ((weight - start).flatten(1) @ inputs.T).norm() / (start.flatten(1) @ inputs.T).norm()
        for weight, start, inputs in zip(weights, starts, rows, strict=False)
        if inputs is not None
    ]
    return math.hypot(*torch.stack(shares).nan_to_num(0, 0).tolist()) if shares else 0.0
