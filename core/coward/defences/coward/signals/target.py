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
from coward.defences.coward.sketches import CELLS, HEAD

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises


def _unfit(traits: Traits) -> str:
    if traits.classes >= FEWEST_CLASSES:
        return ""
    return "with two classes, one falls exactly as the other rises" if traits.classes else "the model has no classes"


def _read(layer: Layer, traits: Traits, config: Config) -> Tensor | None:
    """A score for each class."""
    if layer.key == CELLS or (layer.key != HEAD and layer.influence is None):
        return None
    rows = torch.cat([layer.white, layer.sums[:, :1]], dim=1)
    long, short, raw = _excess(rows if layer.influence is None else layer.influence @ rows).unbind(dim=1)
    # A site that has much of one class has moved it all along, and in the other sites' directions too.
    return short - config.uses(SKEW) * config.skew * (long + raw)


def _excess(rows: Tensor) -> Tensor:
    """Each class's share of the whole length, beyond an even one."""
    shares = functional.normalize(rows.norm(dim=-1), dim=-1)
    even: float = shares.shape[-1] ** -0.5
    return shares - even


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float], config: Config) -> Score | None:
    """The hidden layers together count as much as the head. The later one is, the surer its bearing on a class."""
    if not readings:
        return None
    depths = {key: place**2 for place, key in enumerate((key for key in readings if key != HEAD), 1)}
    weights = torch.tensor([1.0 if key == HEAD else depths[key] / sum(depths.values()) for key in readings])
    by_class = weights / weights.sum() @ torch.stack(list(readings.values()))
    # Once the model has settled, honest updates are short and follow a few hard examples. A poisoner's stay long.
    longer = config.uses(LENGTH) * config.length * math.log(min(max(1.0, measured[LENGTH]), config.most_length))
    return Score(float(by_class.max()) + longer, int(by_class.argmax()))


SIGNAL = Signal(name=TARGET, unfit=_unfit, read=_read, score=_score)
