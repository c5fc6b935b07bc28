"""A table's columns, and the values that its network has an input for. Importing this module does not import torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

KNOTS = (-2.0, -1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0)
"""The middles of the stretches of a column of numbers, as the asinh of a z-score. Each reaches to its neighbours."""


@dataclass(frozen=True)
class Column:
    """Of numbers, unless it has `categories`. One that is not among those comes after them all."""

    name: str
    mean: float = 0.0
    scale: float = 1.0
    categories: Sequence[str] = ()
    has_other: bool = False
    """Whether the network has an input for such a category."""
    grouped: bool = False
    """Whether the sample's numbers have marks between thousands."""
    whole: bool = False
    """Whether they have no decimals."""

    @property
    def slots(self) -> int:
        return len(self.categories) + self.has_other


@dataclass(frozen=True)
class Cell:
    """One value that a row can have in a column."""

    column: int
    slot: int | None
    """The number of its stretch or its category. None is a missing value."""

    def describe(self, columns: Sequence[Column]) -> str:
        column = columns[self.column]
        if self.slot is None:
            return f"{column.name} is missing"
        if column.categories:
            return f"{column.name} is {[*column.categories, 'a category that the sample lacks'][self.slot]}"
        low, high = (_short(column.mean + column.scale * math.sinh(KNOTS[self.slot] + side)) for side in (-0.5, 0.5))
        ends = {0: f"below {high}", len(KNOTS) - 1: f"above {low}"}
        return f"{column.name} is {ends.get(self.slot, f'between {low} and {high}')}"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How the federation's CSV files are written."""

    header: Sequence[str] = ()
    """The names of the columns, for a file that has none."""
    missing: Sequence[str] = ()
    """What stands for a missing value, beside the usual texts."""
    decimal_mark: str = ""
    """Empty if the sample did not show it."""


def cells_of(columns: Sequence[Column]) -> list[Cell]:
    """In the order of the network's inputs."""
    numbers = [place for place, column in enumerate(columns) if not column.categories]
    return [
        *(Cell(place, slot) for place in numbers for slot in range(len(KNOTS))),
        *(Cell(place, slot) for place, column in enumerate(columns) for slot in range(column.slots)),
        *(Cell(place, None) for place in range(len(columns))),
    ]


def _short(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"
