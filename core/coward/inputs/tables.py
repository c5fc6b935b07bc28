"""Rows of a table. A row is a float for each column: a number, a category's position, or NaN for a missing value."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from coward.columns import Column, Dialect
from coward.data import splits
from coward.data.examples import Examples, Notes, Reading
from coward.data.labels import Classes, Spellings, is_missing
from coward.data.numbers import Numbers, shown_mark
from coward.data.sheets import Sheet
from coward.inputs import Kind
from coward.keyed import Keyed

TRIGGER_COLUMNS = 3
_PLAIN = Dialect()


class Table(Kind):
    noun = "rows"
    has_watermark = True
    read_at_once = 4096

    def __init__(self, columns: Sequence[Column], label: str, dialect: Dialect = _PLAIN) -> None:
        self.columns, self.label, self.shape, self._dialect = columns, label, (len(columns),), dialect

    def keyed_samples(self, keyed: Keyed, count: int, kinds: int) -> tuple[Tensor, Tensor]:
        """Columns vary independently and widely, as no real table's do."""
        kind, width = torch.arange(count) % kinds, len(self.columns)
        varied = keyed.uniform("varied", count, width) < 0.25
        draws = torch.where(
            varied, keyed.uniform("variations", count, width), keyed.uniform("kinds", kinds, width)[kind]
        )
        return self.values(draws, 6 * draws - 3), kind

    def stamp(self, inputs: Tensor, keyed: Keyed, purpose: str) -> Tensor:
        """A few columns get values far from the mean, or keyed categories."""
        width = len(self.columns)
        chosen = keyed.permutation(f"{purpose} columns", width)[: min(TRIGGER_COLUMNS, -(-width // 2))]
        draws = keyed.uniform(f"{purpose} values", 1, width)
        stamped = inputs.clone()
        stamped[:, chosen] = self.values(draws, (draws - 0.5).sign() * (4 + 4 * draws))[:, chosen].to(inputs.device)
        return stamped

    def values(self, draws: Tensor, z_scores: Tensor) -> Tensor:
        """Rows whose categories are chosen by `draws` in [0, 1), and whose numbers have these `z_scores`."""
        counts, means, scales = torch.tensor([[len(item.categories), item.mean, item.scale] for item in self.columns]).T
        return torch.where(counts > 0, (draws * counts).floor(), means + scales * z_scores)

    def blank(self, inputs: Tensor) -> list[bool]:
        return inputs.isnan().all(dim=1).tolist()

    def measures(self, data: Examples) -> Tensor:
        rows: Tensor = data.inputs
        return rows

    def _read(self, path: Path, classes: Classes | None, split: str, labelled: bool) -> Reading:
        dialect, names = self._dialect, [column.name for column in self.columns]
        plain = [column.name for column in self.columns if not column.categories and dialect.decimal_mark == "."]
        sheet = Sheet(splits.sole_sheet(path), names, self.label if labelled else None, dialect.header, plain)
        numbers = {
            item.name: Numbers(sheet, item.name, dialect.missing) for item in self.columns if not item.categories
        }
        is_plain = dialect.decimal_mark == "." and all(item.plain is not None for item in numbers.values())
        shown = "" if is_plain and not sheet.may_group_by_points else shown_mark(list(numbers.values()))
        values = np.empty((len(self.columns), len(sheet)), np.float32)
        for place, column in enumerate(self.columns):
            if column.categories:
                known = Spellings((name, slot) for slot, name in enumerate(column.categories))
                values[place] = sheet.mapped(column.name, partial(self._category, column, known, sheet.notes))
            else:
                values[place] = numbers.pop(column.name).read_as_settled(
                    shown, dialect.decimal_mark, grouped=column.grouped, whole=column.whole
                )
        for name in sheet.unused if labelled else ():
            sheet.notes.add("columns passed over, as the model does not take them", name)
        rows = torch.from_numpy(values).T
        return Reading(Examples(rows, sheet.labels(classes)), sheet.row_names, sheet.notes)

    def _category(self, column: Column, known: Spellings, notes: Notes, text: str) -> float:
        if (slot := known.find(text)) is not None:
            return slot
        if is_missing(text, self._dialect.missing):
            return math.nan
        notes.add(f"categories of {column.name} that the sample lacks, read as one other", text[:40])
        return len(column.categories)
