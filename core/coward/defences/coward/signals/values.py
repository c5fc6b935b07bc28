"""Values, for a table: whether a site ties one class to values in two columns that the other sites hardly have.

A site's own patients differ too: it may lack a column, or see only the old. But such a value is in all of its rows, so
the site pushes it no more than it pushes the bias. A trigger sets some of its rows apart from the rest.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from coward.defences.coward.config import GAPS, VALUES, Config
from coward.defences.coward.reference import Layer
from coward.defences.coward.signals.signal import Score, Signal, Traits
from coward.defences.coward.sketches import CELLS


def _unfit(traits: Traits) -> str:
    return "it is for tables" if traits.table_columns is None else ""


def _read(layer: Layer, traits: Traits, config: Config) -> Tensor | None:
    """For each class, the geometric mean of its two strongest columns. One alone is often a real finding.

    After it come the strongest cell of each of those columns.
    """
    if layer.key != CELLS or layer.influence is None or traits.table_columns is None:
        return None
    theirs = layer.reference.sketches
    updates = layer.of_others(layer.others.new_tensor([len(own) for own in theirs]))[:, None, None]
    own = layer.influence @ layer.sums[:, 0] / layer.counts[:, None, None]
    others = layer.influence @ layer.of_others(torch.stack([item.sum(dim=0) for item in theirs])) / updates
    squares = layer.of_others(torch.stack([item.square().sum(dim=(0, 1)) for item in theirs]))
    usual = (squares[:, None] / updates).sqrt()
    # Where the other sites push a value back, their rows with it contradict this site's.
    excess = (own - own[..., -1:].relu() - others - usual)[..., :-1].relu()
    columns, count = traits.table_columns.expand_as(excess), int(traits.table_columns[-1]) + 1
    by_column = excess.new_zeros(*excess.shape[:2], count).scatter_reduce(2, columns, excess, "amax")
    if config.uses(GAPS):
        # The last values say that a column is missing. Sites that always lack it move that one as they do the bias.
        by_column *= (1 - squares[:, None, -1 - count : -1] / squares[:, None, -1:]).nan_to_num(0).clamp(0, 1)
    strongest = functional.pad(by_column, (0, 1)).topk(2)
    cells = torch.where(traits.table_columns == strongest.indices[..., None], excess[..., None, :], -1).argmax(dim=-1)
    return torch.cat([strongest.values.prod(dim=-1, keepdim=True).sqrt(), cells], dim=-1)


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float], config: Config) -> Score | None:
    if not readings:
        return None
    value, *cells = readings[CELLS][label := int(readings[CELLS][:, 0].argmax())].tolist()
    return Score(value, label, [int(cell) for cell in cells if value])


SIGNAL = Signal(name=VALUES, unfit=_unfit, read=_read, score=_score)
