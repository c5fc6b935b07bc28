"""Direction: a backdoor moves each layer along one line that honest updates never take.

A layer's update is whitened, on both sides, by the second moments of recent ordinary updates. What they share then
looks like noise, and a new feature stands out as one large singular value. The score is that value's share of the
whole, so longer training, which raises all of them, does not raise it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import torch
from torch import Tensor

from coward.defence import Planting
from coward.detection.calibration import Scale
from coward.detection.signals import MOST_PEERS, Reading, Signal, at_most
from coward.detection.signals.whitening import Whitening, log_share, moments_of, taught_by
from coward.network import Network
from coward.network.layers import change_of, matrices, unit
from coward.states import State, StateView, nest, unnest
from coward.watermark.keyed import Keyed

# A larger layer is projected to this size, and a deeper model sampled, so the memory does not grow with the model.
ROWS, COLUMNS, LAYERS = 64, 144, 24
WHOLE = 576  # inputs: a projection blurs the first layers of a large model, where a trigger shows most
FOCUS = 5  # how much more a layer that stands out counts; at 0 all would count alike
DENSE = 0.5  # the weight of a dense layer, where a site with skewed classes stands out by itself
UNLIKE = 0.65  # the share of its peers with which an update is compared
FEWEST_PEERS = 3
MOST_TEACHERS = 24  # of a round's ordinary updates, so that learning costs no more in a larger round


@dataclass(frozen=True)
class _Layer:
    name: str
    weight: float
    left: Tensor | None
    right: Tensor | None

    def sketch(self, state: StateView, broadcast: StateView) -> Tensor:
        change = change_of(self.name, state, broadcast)
        change = change if self.left is None else self.left.T @ change
        return unit(change if self.right is None else change @ self.right)


class Direction(Signal):
    """1 is a typical update: each layer's share is divided by that layer's usual one."""

    name = "direction"
    scale = Scale(
        offset=0.0,
        least_spread=0.05,
        early_spread=0.07,
        most_spread=0.08,
        lowest_level=0,
        slopes=(-0.12, -0.07, -0.04),
        growth=0.06,
    )

    def __init__(self, network: Network, keyed: Keyed) -> None:
        def projection(purpose: str, size: int, most: int) -> Tensor | None:
            return torch.linalg.qr(keyed.uniform(purpose, size, most) - 0.5)[0] if size > most else None

        shapes = matrices(network)
        names = list(shapes)
        chosen = torch.linspace(0, len(names) - 1, min(LAYERS, len(names))).round().long().tolist()
        self._layers = [
            _Layer(
                name,
                DENSE if len(network.schema.tensors[name][0]) == 2 else 1,
                projection(f"rows {name}", shapes[name][0], ROWS),
                projection(f"columns {name}", shapes[name][1], COLUMNS) if shapes[name][1] > WHOLE else None,
            )
            for name in (names[index] for index in chosen)
        ]
        self.applies = bool(self._layers)
        self._whitenings: dict[str, tuple[Tensor, Whitening]] = {}

    def measure(self, state: State, planting: Planting, memory: StateView) -> Reading:
        sketches = [layer.sketch(state, planting.broadcast) for layer in self._layers]
        if not all(sketch.isfinite().all() for sketch in sketches):
            return Reading(math.nan)
        excesses = []
        for layer, sketch in zip(self._layers, sketches, strict=True):
            if "usual" in (known := unnest(layer.name, memory)) and sketch.any():
                share = self._whitening(layer, known).log_share(sketch)
                excesses.append(layer.weight * float(share - known["usual"]))
        kept = {layer.name: sketch.half() for layer, sketch in zip(self._layers, sketches, strict=True)}
        return Reading(_score(excesses) if excesses else None, kept)

    def among_peers(self, sketches: Mapping[str, State], peers: Sequence[str], memory: StateView) -> dict[str, float]:
        """Colluders would vouch for one another, so each update is compared with the peers least like it."""
        if len(peers := [site for site in peers if _moved(sketches[site])]) < FEWEST_PEERS:
            return {}
        updates = {peer: _moved(sketches[peer]) for peer in at_most(MOST_PEERS, peers)}
        shares = {
            site: _shares_among(update, [updates[peer] for peer in updates if peer != site], len(updates))
            for site, item in sketches.items()
            if (update := _moved(item))
        }
        usual = {
            layer.name: (layer.weight, median(found))
            for layer in self._layers
            if (found := [shares[peer][layer.name] for peer in updates if layer.name in shares[peer]])
        }
        excesses = {
            site: [weight * (own[name] - share) for name, (weight, share) in usual.items() if name in own]
            for site, own in shares.items()
        }
        return {site: _score(found) for site, found in excesses.items() if found}

    def learn(self, memory: StateView, sketches: Sequence[State]) -> State:
        updates = [_moved(item) for item in at_most(MOST_TEACHERS, sketches)]
        taught: State = {}
        for layer in self._layers:
            known = unnest(layer.name, memory)
            if moved := [update[layer.name] for update in updates if layer.name in update]:
                known = taught_by(known, torch.stack(moved).float())
            taught |= nest(layer.name, known)
        return taught

    def _whitening(self, layer: _Layer, known: State) -> Whitening:
        """A round's sites share it."""
        if (kept := self._whitenings.get(layer.name)) is None or kept[0] is not known["columns"]:
            kept = self._whitenings[layer.name] = known["columns"], Whitening(known)
        return kept[1]


def _shares_among(update: State, others: list[State], peers: int) -> dict[str, float]:
    def likeness(other: State) -> float:
        return sum(float((sketch.float() * other[name]).sum()) for name, sketch in update.items() if name in other)

    unlike = sorted(others, key=likeness)[: math.ceil(UNLIKE * (peers - 1))]
    return {
        name: float(log_share(sketch.float(), moments_of(torch.stack(known).float())))
        for name, sketch in update.items()
        if (known := [other[name] for other in unlike if name in other])
    }


def _score(excesses: Sequence[float]) -> float:
    return float(fmean(math.exp(FOCUS * item) for item in excesses) ** (1 / FOCUS))


def _moved(sketches: State) -> State:
    return {name: sketch for name, sketch in sketches.items() if sketch.any()}
