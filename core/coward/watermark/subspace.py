"""The inputs that each layer gets from the task's images, as far as the sites' updates reveal them.

A layer's update is a sum of its inputs, so its rows span them. A change of weights that is orthogonal to those rows
leaves the layer's output on the task as it was. The server can thus plant without harm, and without any data.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from coward.keyed import Keyed
from coward.network import Network
from coward.network.changes import Changes
from coward.network.layers import matrices, unit
from coward.states import State, StateView

MIXES = 8  # of an update's rows stand for it
UPDATES = 16  # of a round are enough
RANK = 128
KEPT = 0.9  # of the subspace, from one round to the next
FREE_BELOW = 0.05  # times the mean energy: planting uses such a direction at half its gradient


class TaskSubspace:
    """Its memory holds, for each layer, orthogonal rows whose squared lengths are the energy along them."""

    name = "subspace"

    def __init__(self, network: Network, keyed: Keyed) -> None:
        self._device = network.device
        self._mixes = {
            name: keyed.uniform(f"footprint {name}", MIXES, rows).to(network.device) - 0.5
            for name, (rows, _) in matrices(network).items()
        }

    def sketch(self, changes: Changes) -> State:
        rows = {name: unit(mixes @ changes.matrices[name]) for name, mixes in self._mixes.items()}
        return {name: found.nan_to_num(0).half().cpu() for name, found in rows.items()}

    def learn(self, memory: StateView, sketches: Sequence[State]) -> State:
        updates = [sketch for sketch in sketches[:: -(-len(sketches) // UPDATES) or 1] if sketch]
        if not updates:
            return dict(memory)
        learned = {}
        for name in self._mixes:
            earlier = [KEPT**0.5 * memory[name]] if name in memory else []
            rows = torch.cat([*earlier, *(update[name] for update in updates)]).to(self._device).float()
            strongest = torch.linalg.eigh(rows @ rows.T)[1][:, -min(RANK, rows.shape[1]) :]
            learned[name] = (strongest.T @ rows).half().cpu()
        return learned


class Descent:
    """One weight's steps, with momentum, that spare the layer's output on inputs along `rows`.

    It follows that output from what the projection has computed anyway, and reads the weight in its memory's own order.
    """

    def __init__(self, weight: Tensor, rows: Tensor | None, momentum: float) -> None:
        self._order = sorted(range(weight.dim()), key=lambda axis: (axis > 0, -weight.stride()[axis]))
        self._weight = weight.detach().permute(self._order)
        self._start, self._velocity, self._momentum = self._weight.clone(), torch.zeros_like(self._weight), momentum
        self._rows = None
        if rows is not None and rows.any():
            rows = rows.to(weight.device).float().view(-1, *weight.shape[1:])
            self._rows = rows = rows.permute(self._order).flatten(1)
            self._overlaps = rows @ rows.T
            energies = self._overlaps.diagonal()
            self._energies = energies + FREE_BELOW * energies.sum() / rows.shape[1]
            output = self._weight.flatten(1) @ rows.T
            self._output = output.norm()
            self._output_velocity, self._output_moved = torch.zeros_like(output), torch.zeros_like(output)

    def aim(self, gradient: Tensor) -> Tensor:
        """Chooses the next step's way. Returns the loss's slope along it, and its squared length."""
        self._way = gradient = gradient.permute(self._order)
        if self._rows is not None:
            along = (flat := gradient.flatten(1)) @ self._rows.T
            removed = along / self._energies
            self._way = torch.addmm(flat, removed, self._rows, alpha=-1).view(gradient.shape)
            self._output_way = along - removed @ self._overlaps
        way = self._way.flatten()
        return torch.stack([way @ gradient.flatten(), way @ way])

    def step(self, rate: Tensor) -> Tensor:
        """Returns the share by which the output has moved since the start."""
        self._weight -= self._velocity.mul_(self._momentum).addcmul_(self._way, rate)
        if self._rows is None:
            return torch.zeros_like(rate)
        self._output_moved += self._output_velocity.mul_(self._momentum).addcmul_(self._output_way, rate)
        share: Tensor = (self._output_moved.norm() / self._output).nan_to_num(0, 0)
        return share

    def keep(self, share: float) -> None:
        """Goes back to this share of the way from the start."""
        self._weight.lerp_(self._start, 1 - share)
