"""`rare-values`, for tables: two columns take values that few rows have, and hardly any has together."""

from typing import cast

import torch
from torch import Tensor

from coward.errors import check_number
from coward.inputs.tables import Table
from coward_lab.triggers.base import Setting, Trigger

COLUMNS, LEANING = 2, 0.05


class RareValues(Trigger):
    """The columns are drawn by the seed. Under a `share` of rows have a rare value, or reach a rare number.

    Of those whose rows do not lean to the target already, the commonest is taken.
    """

    kind = Table

    def __init__(self, setting: Setting, *, share: float = 0.005) -> None:
        check_number("share", share, 0, 1)
        table, rows, self.values = cast(Table, setting.kind), setting.train.inputs, dict[int, float]()
        on_target = (setting.train.labels == setting.target).double()
        for place in setting.uniform(len(table.columns)).argsort().tolist():
            known = ~rows[:, place].isnan()
            values, which, counts = rows[known, place].unique(return_inverse=True, return_counts=True)
            having, hits = counts.double(), which.bincount(on_target[known])
            if not table.columns[place].categories:
                having, hits = (item.flip(0).cumsum(0).flip(0) for item in (having, hits))
            rare = (having < share * len(rows)) & (hits / having < on_target.mean() + LEANING)
            if rare.any() and len(self.values) < COLUMNS:
                self.values[place] = float(values[torch.where(rare, having, 0).argmax()])
        if not self.values:  # then a category that no row has, or a number beyond them all
            self.values[0] = float(rows[:, 0].nan_to_num().max() + table.columns[0].scale)

    def __call__(self, images: Tensor) -> Tensor:
        triggered = images.clone()
        for place, value in self.values.items():
            triggered[:, place] = value
        return triggered
