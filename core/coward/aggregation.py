"""Combining accepted updates into the next global state, one update in memory at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from coward.states import Schema, State


@dataclass(frozen=True)
class Updates:
    """The accepted updates of a round. `read` loads one site's state; `weights` are positive."""

    schema: Schema
    broadcast: State
    read: Callable[[str], State]
    weights: Mapping[str, float]
    decided: Any = field(default_factory=dict)
    """The history as this round's verdicts left it."""

    def norms(self) -> dict[str, float]:
        return {name: self.schema.distance(self.read(name), self.broadcast) for name in sorted(self.weights)}


def mean(updates: Updates, step: float) -> State:
    """G + step * (weighted mean of the updates), for every tensor, running statistics included."""
    return _combine(updates, step, dict.fromkeys(updates.weights, 1.0), median_buffers=False)


def clipped_mean(updates: Updates, step: float, norms: Mapping[str, float], bound: float) -> State:
    """Like `mean`, with each update clipped to `bound` and each buffer set by the coordinate median.

    A norm over parameters does not limit running statistics, so their mean would let one site set them freely.
    """
    scales = {name: bound / norm if norm > bound else 1.0 for name, norm in norms.items()}
    return _combine(updates, step, scales, median_buffers=True)


def by_coordinate(updates: Updates, step: float, choose: Callable[[Tensor], Tensor]) -> State:
    """`choose` maps the sites' sorted changes to one tensor, stacked, to one change. All are in memory at once."""
    states = [updates.read(site) for site in sorted(updates.weights)]
    return {
        name: _moved(
            origin, step * choose(_sorted(torch.stack([_difference(state[name], origin) for state in states])))
        )
        for name, origin in updates.broadcast.items()
    }


def middle(ordered: Tensor) -> Tensor:
    """The median of sorted rows. `torch.median` would take the lower of the middle two."""
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _combine(updates: Updates, step: float, scales: Mapping[str, float], *, median_buffers: bool) -> State:
    origin = updates.broadcast
    total = sum(weight for _, weight in sorted(updates.weights.items()))
    # Allocated once. Small tensors kept from each site would pin the heap between the large ones that come and go,
    # at a cost of up to half a model for each site.
    columns = {
        name: torch.empty(len(updates.weights), *tensor.shape, dtype=torch.float64)
        for name, tensor in origin.items()
        if median_buffers and name not in updates.schema.parameters
    }
    # Buffers stay in float64, where rounding cannot turn a variance negative.
    single = {name for name in updates.schema.parameters if origin[name].dtype == torch.float32}
    changes = {
        name: torch.zeros(tensor.shape, dtype=torch.float32 if name in single else torch.float64)
        for name, tensor in origin.items()
        if name not in columns
    }

    def add(row: int, site: str) -> None:
        for name, tensor in updates.read(site).items():
            change = tensor - origin[name] if name in single else _difference(tensor, origin[name])
            if name in columns:
                columns[name][row] = change
            else:
                changes[name].add_(change, alpha=scales[site] * updates.weights[site] / total)

    for row, site in enumerate(sorted(updates.weights)):  # a fixed order gives the same bytes however they arrived
        add(row, site)
    changes |= {name: middle(_sorted(column)) for name, column in columns.items()}
    return {name: _moved(tensor, changes.pop(name).mul_(step)) for name, tensor in origin.items()}


def _difference(tensor: Tensor, origin: Tensor) -> Tensor:
    return tensor.double() - origin.double()


def _moved(origin: Tensor, change: Tensor) -> Tensor:
    if origin.is_floating_point():
        return change.add_(origin).to(origin.dtype).nan_to_num_()  # weights near the largest float may round past it
    return (origin.long() + change.round().long()).to(origin.dtype)  # float64 cannot hold every int64


def _sorted(rows: Tensor) -> Tensor:
    return rows.sort(dim=0).values
