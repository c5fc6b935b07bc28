"""Direction: a backdoor moves each layer along one line that honest updates never take.

A layer's update is whitened, on both sides, by the second moments of recent ordinary updates. What they share then
looks like noise, and a new feature stands out as one large singular value. The score is that value's share of the
whole, so longer training, which raises all of them, does not raise it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from coward.calibration import Scale
from coward.defence import Planting
from coward.network import Network
from coward.signals import Reading, Signal
from coward.states import State, StateView, nest, unnest
from coward.traces import decode, encode
from coward.watermark.keyed import Keyed

# A larger layer is projected to this size, and a deeper model sampled, so the memory does not grow with the model.
ROWS, COLUMNS, LAYERS = 64, 144, 16
RIDGE = 0.02  # times the mean eigenvalue
KEPT = 0.985  # of the moments, for each update that enters them: they span about 70 updates


@dataclass(frozen=True)
class _Layer:
    name: str
    left: Tensor | None
    right: Tensor | None

    def sketch(self, state: StateView, broadcast: StateView) -> Tensor:
        """The update less its weight decay, projected, at unit norm. Zero if the layer has not moved."""
        weights = broadcast[self.name].flatten(1).float()
        change = _unit(state[self.name].flatten(1).float() - weights)
        along = _unit(weights)
        change -= along * (change * along).sum()
        change = change if self.left is None else self.left.T @ change
        return _unit(change if self.right is None else change @ self.right)


class Direction(Signal):
    """1 is a typical update: each layer's share is divided by that layer's recent level."""

    name = "direction"
    scale = Scale(offset=0.0, least_spread=0.045, early_spread=0.15)

    def __init__(self, network: Network, keyed: Keyed) -> None:
        def projection(purpose: str, size: int, most: int) -> Tensor | None:
            return torch.linalg.qr(keyed.uniform(purpose, size, most) - 0.5)[0] if size > most else None

        shapes = {
            name: (len(parameter), parameter[0].numel())
            for name, parameter in network.model.named_parameters()
            if parameter.requires_grad and parameter.dim() > 1 and min(len(parameter), parameter[0].numel()) > 1
        }
        names = list(shapes)
        chosen = torch.linspace(0, len(names) - 1, min(LAYERS, len(names))).round().long().tolist()
        self._layers = [
            _Layer(
                name,
                projection(f"rows {name}", shapes[name][0], ROWS),
                projection(f"columns {name}", shapes[name][1], COLUMNS),
            )
            for name in (names[index] for index in chosen)
        ]
        self.applies = bool(self._layers)

    def measure(self, state: State, planting: Planting, memory: StateView) -> Reading:
        sketches = [layer.sketch(state, planting.broadcast) for layer in self._layers]
        if not all(sketch.isfinite().all() for sketch in sketches):
            return Reading(math.nan)
        excesses = []
        for layer, sketch in zip(self._layers, sketches, strict=True):
            if "level" in (known := unnest(layer.name, memory)) and sketch.any():
                excesses.append(float(_log_share(sketch, known) - known["level"]))
        trace = encode({layer.name: sketch.half() for layer, sketch in zip(self._layers, sketches, strict=True)})
        return Reading(math.exp(sum(excesses) / len(excesses)) if excesses else None, trace)

    def learn(self, memory: StateView, traces: Sequence[str]) -> State:
        updates = [decode(trace) for trace in traces if trace]
        taught: State = {}
        for layer in self._layers:
            known = unnest(layer.name, memory)
            if moved := [update[layer.name] for update in updates if update[layer.name].any()]:
                known = _learn(known, torch.stack(moved).float())
            taught |= nest(layer.name, known)
        return taught


def _learn(known: State, sketches: Tensor) -> State:
    """The level comes from moments that these updates are not yet part of, just as a score does."""
    added = {
        "rows": torch.einsum("nij,nkj->ik", sketches, sketches),
        "columns": torch.einsum("nij,nik->jk", sketches, sketches),
    }
    if not known:
        return added
    latest = _log_share(sketches, known).quantile(0.5)
    level = (known.get("level", latest) + latest) / 2
    return {side: KEPT ** len(sketches) * known[side] + added[side] for side in added} | {"level": level}


def _log_share(sketch: Tensor, known: StateView) -> Tensor:
    """log(top singular value / Frobenius norm) after whitening. Any root of the moments gives the same values."""

    def whitened(moments: Tensor, matrix: Tensor) -> Tensor:
        root = torch.linalg.cholesky(moments + RIDGE * moments.diagonal().mean() * torch.eye(len(moments)))
        solved: Tensor = torch.linalg.solve_triangular(root, matrix, upper=False)
        return solved

    values: Tensor = torch.linalg.svdvals(whitened(known["columns"], whitened(known["rows"], sketch).mT))
    return (values[..., 0] / values.square().sum(dim=-1).sqrt()).log()


def _unit(matrix: Tensor) -> Tensor:
    """Scaled by its largest entry first, as the norm of huge or tiny weights would overflow or vanish."""
    if not matrix.any():
        return matrix
    matrix = matrix / matrix.abs().max()
    return matrix / matrix.square().sum().sqrt()
