"""Rows of a table. A row is a float for each column: a number, a category's position, or NaN for a missing value."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from coward.columns import Column
from coward.data import splits
from coward.data.examples import Examples, Notes, Reading
from coward.data.labels import folded
from coward.data.numbers import is_missing, marks_for, to_number
from coward.data.sheets import Sheet
from coward.errors import InputError
from coward.inputs import Kind
from coward.keyed import Keyed

MOST_CATEGORIES, MOST_CELLS = 1000, 50_000_000
MOSTLY = 0.8  # of a column's values are numbers: then the others are mistakes, and not categories
TRIGGER_COLUMNS = 3


class Table(Kind):
    noun = "rows"
    has_watermark = True

    def __init__(self, columns: Sequence[Column], label: str) -> None:
        self.columns, self.label, self.shape = columns, label, (len(columns),)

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

    def _read(self, path: Path, classes: Sequence[str] | None, split: str, labelled: bool) -> Reading:
        sheet = Sheet(splits.sole_sheet(path), [item.name for item in self.columns], self.label if labelled else None)
        notes, values, labels, names = Notes(), array("f"), [], []
        mark = _decimal_mark(sheet, [not column.categories for column in self.columns])
        known = [{folded(name): float(place) for place, name in enumerate(item.categories)} for item in self.columns]
        for row, cells, label in sheet.rows():
            for column, places, text in zip(self.columns, known, cells, strict=True):
                if not column.categories:
                    values.append(_number(sheet, row, column.name, text, mark))
                    continue
                if text not in places:  # each spelling is folded once
                    places[text] = math.nan if is_missing(text) else places.get(folded(text), len(column.categories))
                    if places[text] == len(column.categories):
                        notes.add(f"categories of {column.name} that the sample lacks, read as one other", text[:40])
                values.append(places[text])
            if len(values) > MOST_CELLS:
                raise InputError(f"{sheet.file} has more than {MOST_CELLS:,} cells, which is the limit")
            labels.append(sheet.class_of(row, label, classes))
            names.append(f"{sheet.file.name}:{row}")
        for name in sheet.unused if labelled else ():
            notes.add("columns passed over, as the sample lacks them", name)
        rows = torch.frombuffer(values, dtype=torch.float32).view(-1, len(self.columns))
        return Reading(Examples(rows, torch.tensor(labels)), names, notes)


def describe(file: Path, label: str) -> list[Column]:
    """The columns of a sample, with their categories or their scales."""
    sheet = Sheet(file, None, label)
    if not sheet.columns:
        raise InputError(f"{file} has no column beside its label")
    counts = [Counter[str]() for _ in sheet.columns]
    for _, cells, _ in sheet.rows():
        for seen, text in zip(counts, cells, strict=True):
            seen[text] += not is_missing(text)
    for name, seen in zip(sheet.columns, counts, strict=True):
        if not seen.total():
            raise InputError(f"{file}, column {name!r}: it has no value; fill in a few, or leave the column out")
    numeric = [
        sum(count for text, count in seen.items() if marks_for(text)) >= MOSTLY * seen.total() for seen in counts
    ]
    mark = _decimal_mark(sheet, numeric)
    return [
        _numbers(sheet, name, +seen, mark) if numbers else _categories(file, name, +seen)
        for name, seen, numbers in zip(sheet.columns, counts, numeric, strict=True)
    ]


def _numbers(sheet: Sheet, name: str, seen: Counter[str], mark: str) -> Column:
    try:
        values, weights = np.array([to_number(text, mark) for text in seen]), list(seen.values())
    except ValueError:  # once more by rows, to name the one at fault
        for row, cells, _ in sheet.rows():
            _number(sheet, row, name, cells[sheet.columns.index(name)], mark)
        raise
    mean = float(np.average(values, weights=weights))
    scale = math.sqrt(np.average((values - mean) ** 2, weights=weights))
    return Column(name, float(f"{mean:.7g}"), float(f"{scale or abs(mean) or 1:.7g}"))


def _categories(file: Path, name: str, seen: Counter[str]) -> Column:
    spellings = {folded(text): text for text in reversed(seen)}
    if len(spellings) > MOST_CATEGORIES:
        raise InputError(
            f"{file}, column {name!r}: it has {len(spellings):,} categories, and the limit is {MOST_CATEGORIES:,}; "
            "leave names, dates and free text out of the sample"
        )
    return Column(name, categories=[spellings[key] for key in sorted(spellings)], has_other=True)


def _decimal_mark(sheet: Sheet, numeric: Sequence[bool]) -> str:
    """That of the first number that can be read in only one way."""
    for _, cells, _ in sheet.rows():
        for is_number, text in zip(numeric, cells, strict=True):
            if is_number and not text.isdecimal() and len(marks := marks_for(text)) == 1:
                return marks
    return ""


def _number(sheet: Sheet, row: int, column: str, text: str, mark: str) -> float:
    try:
        return to_number(text, mark)
    except ValueError as error:
        raise sheet.error(row, column, str(error)) from None
