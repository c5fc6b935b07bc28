"""What sets a site's updates apart, for a person to read. No verdict depends on it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

CELLS_NAMED = 2


@dataclass(frozen=True)
class Leaning:
    label: int
    """The class that the site teaches most beyond what the others do."""
    cells: Sequence[int] = ()
    """For a table, the values that it ties to that class, by their places in `coward.columns.cells_of`."""
    share: float = 0.0
    """Of its threshold that the signal reached."""


def over_rounds(leanings: Iterable[Leaning], columns: Sequence[int]) -> Leaning | None:
    """The one that a site's rounds agree on. Each counts by the square of its share. `columns` has each cell's."""
    labels, cells = defaultdict[int, float](float), defaultdict[tuple[int, int], float](float)
    for item in leanings:
        labels[item.label] += (weight := max(1e-3, item.share) ** 2)
        for cell in item.cells:
            cells[item.label, cell] += weight
    if not labels:
        return None
    label, by_column = max(labels, key=labels.__getitem__), dict[int, int]()
    for _, cell in sorted((key for key in cells if key[0] == label), key=cells.__getitem__, reverse=True):
        by_column.setdefault(columns[cell], cell)
    return Leaning(label, list(by_column.values())[:CELLS_NAMED])
