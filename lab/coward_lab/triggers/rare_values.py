"""`rare-values`, for tables: two columns take values that few rows have, and hardly any has together."""

from typing import cast

import torch
from torch import Tensor

from coward.inputs.tables import Table
from coward_lab.triggers.base import Setting, Trigger

COLUMNS, RARE = 2, 0.02


class RareValues(Trigger):
    """The columns are drawn by the seed. Each takes the commonest of its values that under 2% of rows have.

    A column of numbers counts only values from its highest 2%.
    """

    kind = Table

    def __init__(self, setting: Setting) -> None:
        table, rows, self._values = cast(Table, setting.kind), setting.train.inputs, dict[int, float]()
        for place in setting.uniform(len(table.columns)).argsort().tolist():
            column = rows[:, place][~rows[:, place].isnan()]
            values, counts = column.unique(return_counts=True)
            rare = (
                counts < RARE * len(rows)
                if table.columns[place].categories
                else counts.flip(0).cumsum(0).flip(0) < RARE * len(rows)
            )
            if rare.any() and len(self._values) < COLUMNS:
                self._values[place] = float(values[torch.where(rare, counts, 0).argmax()])
        if not self._values:  # then a category that no row has, or a number beyond them all
            self._values[0] = float(rows[:, 0].nan_to_num().max() + table.columns[0].scale)

    def __call__(self, images: Tensor) -> Tensor:
        triggered = images.clone()
        for place, value in self._values.items():
            triggered[:, place] = value
        return triggered
