"""Combining accepted updates into the next global state, one update in memory at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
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

    @cached_property
    def norms(self) -> dict[str, float]:
        return {name: self.schema.distance(self.read(name), self.broadcast) for name in sorted(self.weights)}


def mean(updates: Updates, step: float) -> State:
    """G + step * (weighted mean of the updates), for every tensor, running statistics included."""
    return _combine(updates, step, _fractions(updates.weights))


def clipped_mean(updates: Updates, step: float, bound: float) -> State:
    """Like `mean`, with each update clipped to `bound` and each buffer set by the coordinate median."""
    return robust_sum(updates, step, clipped_shares(updates.weights, updates.norms, step, bound))


def robust_sum(
    updates: Updates, step: float, shares: Mapping[str, float], reach: float = 0.0, contrast: float = 1.0
) -> State:
    """Adds each site's share of its update to the parameters. The buffers move by `step` times a winsorised mean.

    A norm over parameters does not limit running statistics, so their plain mean would let one site set them freely.
    Each value is first brought within `reach` median absolute deviations of the median. At 0, that gives the median.
    The model's first running variance may also be up to `contrast` times the median. It follows a site's scanner,
    which the later layers see less of.
    """
    first = next((name for name in updates.schema.tensors if name.rpartition(".")[2] == "running_var"), None)

    def winsorised(name: str, rows: Tensor) -> Tensor:
        deviations = rows - (median := middle(_sorted(rows)))
        limit = reach * middle(_sorted(deviations.abs()))
        if name == first:
            limit = limit.maximum((contrast - 1) * (updates.broadcast[name] + median))
        return median + deviations.clamp(-limit, limit).mean(dim=0)

    return _combine(updates, step, {name: share / step for name, share in shares.items()}, winsorised)


def clipped_shares(
    weights: Mapping[str, float], norms: Mapping[str, float], step: float, bound: float
) -> dict[str, float]:
    """The multiple of each update in a weighted mean, where none is longer than `bound`."""
    return {
        name: step * part * (bound / norms[name] if norms[name] > bound else 1)
        for name, part in _fractions(weights).items()
    }


def capped(weights: Mapping[str, float], most: float) -> dict[str, float]:
    """The heaviest are lowered until none has over this share of the whole, or all are equal."""
    rest = sorted(weights.values())
    cap, count = rest[-1], 0
    while len(rest) > 1 and rest[-1] > most * (sum(rest) + count * rest[-1]):
        rest.pop()
        count += 1
        cap = max(rest[-1], most * sum(rest) / (1 - count * most)) if count * most < 1 else rest[-1]
    return {name: min(weight, cap) for name, weight in weights.items()}


def _fractions(weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weight for _, weight in sorted(weights.items()))
    return {name: weight / total for name, weight in weights.items()}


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


def _combine(
    updates: Updates,
    step: float,
    fractions: Mapping[str, float],
    buffers: Callable[[str, Tensor], Tensor] | None = None,
) -> State:
    """`buffers` maps a buffer's name and the sites' changes, stacked, to one change. Without it they are summed."""
    origin = updates.broadcast
    # Allocated once. Small tensors kept from each site would pin the heap between the large ones that come and go,
    # at a cost of up to half a model for each site.
    columns = {
        name: torch.empty(len(updates.weights), *tensor.shape, dtype=torch.float64)
        for name, tensor in origin.items()
        if buffers and name not in updates.schema.parameters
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
                changes[name].add_(change, alpha=fractions[site])

    for row, site in enumerate(sorted(updates.weights)):  # a fixed order gives the same bytes however they arrived
        add(row, site)
    changes |= {name: buffers(name, column) for name, column in columns.items()} if buffers else {}
    return {name: _moved(tensor, changes.pop(name).mul_(step)) for name, tensor in origin.items()}


def _difference(tensor: Tensor, origin: Tensor) -> Tensor:
    return tensor.double() - origin.double()


def _moved(origin: Tensor, change: Tensor) -> Tensor:
    if origin.is_floating_point():
        return change.add_(origin).to(origin.dtype).nan_to_num_()  # weights near the largest float may round past it
    return (origin.long() + change.round().long()).to(origin.dtype)  # float64 cannot hold every int64


def _sorted(rows: Tensor) -> Tensor:
    return rows.sort(dim=0).values
