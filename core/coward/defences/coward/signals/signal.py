"""What every signal is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from coward.defences.coward.config import Config
from coward.defences.coward.reference import Layer


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Of the model, as far as the signals depend on them."""

    classes: int
    """0 for a model that gives no logit for each class. One that gives a single number counts as having two."""
    has_hidden_layers: bool
    has_base: bool
    has_watermark: bool
    table_columns: Tensor | None = None
    """For a table, the column of each value that the first layer has an input for."""
    in_a_crowd: bool = False
    """Whether each round takes a small sample of many sites."""


class Score(NamedTuple):
    value: float
    suspected_class: int | None = None
    cells: Sequence[int] = ()
    """Of a table, those that made the score."""


@dataclass(frozen=True, kw_only=True)
class Signal:
    name: str
    unfit: Callable[[Traits], str]
    """Why it cannot work on this model, or nothing."""
    read: Callable[[Layer, Traits, Config], Tensor | None]
    """What it takes from one layer, with a first axis for the sites."""
    score: Callable[[Mapping[str, Tensor], Mapping[str, float], Config], Score | None]
    """From one site's readings by layer, and what was measured of its latest update."""
    follows_site: bool = False
    """Whether a permanent site's own data set its level, so that only a rise above its past counts."""
