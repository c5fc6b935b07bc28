"""Direction: whether a site moves the hidden layers along one line that the other sites' updates do not take.

Unusual data bring many new features, and a trigger brings one. It stands out as the first singular value.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from coward.defences.coward.config import DIRECTION, Config
from coward.defences.coward.reference import Layer
from coward.defences.coward.signals.signal import Score, Signal, Traits
from coward.defences.coward.sketches import CELLS, HEAD


def _unfit(traits: Traits) -> str:
    if not traits.has_hidden_layers:
        return "no hidden layer is trained"
    alike = traits.classes and traits.table_columns is None and not traits.in_a_crowd
    return "among a few permanent sites, unusual inputs move a classifier in the same way" if alike else ""


def _read(layer: Layer, traits: Traits, config: Config) -> Tensor | None:
    """The log of the first singular value over the second, with the sum whitened on both sides."""
    if layer.key in (HEAD, CELLS):
        return None
    white = layer.whiten_outputs(layer.white[:, 0])
    gram = white @ white.mT if white.shape[-2] < white.shape[-1] else white.mT @ white
    second, first = torch.linalg.eigvalsh(gram)[:, -2:].clamp(min=1e-20).unbind(dim=1)
    gaps: Tensor = (first / second).log() / 2
    return gaps if traits.table_columns is None else config.table_direction * gaps


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float], config: Config) -> Score | None:
    return Score(float(torch.stack(list(readings.values())).mean())) if readings else None


SIGNAL = Signal(name=DIRECTION, unfit=_unfit, read=_read, score=_score)
