"""Target: whether what a site teaches, and the others do not, goes to one class.

An unusual scanner is new to the model too, but it moves every class. So a class counts by its share of what is new.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from coward.defences.coward.config import AGREEMENT, RISE, TARGET, Config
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
    rows = layer.white if layer.influence is None else layer.influence @ layer.white
    long, short, others = rows.unbind(dim=1)
    excess = _excess(short) - config.uses(RISE) * config.rise * _excess(long)
    excess = excess if config.uses(RISE) else (1 - config.rise) * excess
    if layer.influence is not None:
        excess = 2 * excess  # tracing blurs the shares
    # A site with much of one class teaches it the features that the others do. A target is taught those of any class.
    likeness = functional.normalize(long @ functional.normalize(others, dim=-1).mT, dim=-1)
    agreement = likeness.diagonal(dim1=1, dim2=2)
    return excess - config.uses(AGREEMENT) * config.agreement * (agreement - agreement.mean(dim=1, keepdim=True))


def _excess(rows: Tensor) -> Tensor:
    """Each class's share of the whole length, beyond an even one."""
    shares = functional.normalize(rows.norm(dim=-1), dim=-1)
    even: float = shares.shape[-1] ** -0.5
    return shares - even


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float]) -> Score | None:
    """The hidden layers together count as much as the head does, and the later a layer, the more."""
    views = [reading for key, reading in readings.items() if key in BY_CLASS]
    if hidden := [reading for key, reading in readings.items() if key not in BY_CLASS]:
        depths = torch.arange(1, len(hidden) + 1).square()
        views.append(depths / depths.sum() @ torch.stack(hidden))
    if not views:
        return None
    by_class = torch.stack(views).mean(dim=0)
    return Score(float(by_class.max()), int(by_class.argmax()))


SIGNAL = Signal(name=TARGET, unfit=_unfit, read=_read, score=_score)
