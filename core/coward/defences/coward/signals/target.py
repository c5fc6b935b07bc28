"""Target: whether what a site teaches, and the others do not, goes to one class.

An unusual scanner is new to the model too, but it moves every class. So a class counts by its share of what is new.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from coward.defences.coward.config import LENGTH, SKEW, TARGET, Config
from coward.defences.coward.reference import Layer
from coward.defences.coward.signals.signal import Score, Signal, Traits
from coward.defences.coward.sketches import BY_CLASS, CELLS

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises


def _unfit(traits: Traits) -> str:
    if traits.classes >= FEWEST_CLASSES:
        return ""
    return "with two classes, one falls exactly as the other rises" if traits.classes else "the model has no classes"


def _read(layer: Layer, traits: Traits, config: Config) -> Tensor | None:
    """A score for each class."""
    if layer.key == CELLS or (layer.key not in BY_CLASS and layer.influence is None):
        return None
    new, whole = layer.white[:, 1], layer.sums[:, 0]
    if layer.influence is not None:
        new, whole = layer.influence @ new, layer.influence @ whole
    weight = 1.0 if layer.influence is None else config.traced
    # A site that has much of one class moves that class in every way, and has done so all along.
    return weight * _excess(new) - config.uses(SKEW) * config.skew * _excess(whole)


def _excess(rows: Tensor) -> Tensor:
    """Each class's share of the whole length, beyond an even one."""
    shares = functional.normalize(rows.norm(dim=-1), dim=-1)
    even: float = shares.shape[-1] ** -0.5
    return shares - even


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float], config: Config) -> Score | None:
    """The hidden layers together count as much as the head does, and the later a layer, the more."""
    views = [reading for key, reading in readings.items() if key in BY_CLASS]
    if hidden := [reading for key, reading in readings.items() if key not in BY_CLASS]:
        depths = torch.arange(1, len(hidden) + 1).square()
        views.append(depths / depths.sum() @ torch.stack(hidden))
    if not views:
        return None
    by_class = torch.stack(views).mean(dim=0)
    # Once the model has settled, honest updates are short and follow a few hard examples. A poisoner's stay long.
    longer = config.uses(LENGTH) * config.length * math.log(min(max(1.0, measured[LENGTH]), config.most_length))
    return Score(float(by_class.max()) + longer, int(by_class.argmax()))


SIGNAL = Signal(name=TARGET, unfit=_unfit, read=_read, score=_score)
