"""What a site that consents tells the server of its data. Importing this module does not import torch.

No figure rests on fewer than `FEWEST` inputs. Columns, classes and categories go by their places in the task.
"""

from dataclasses import dataclass

FEWEST = 10
MEASURES = {"images": ("brightness", "contrast", "height", "width"), "texts": ("length",)}
"""What stands in for the columns of inputs that have none."""


@dataclass(frozen=True, kw_only=True)
class ColumnSummary:
    missing: float
    """A share. It is 0 if fewer than `FEWEST` values are missing, and 1 if fewer than that are not."""
    centre: float | None = None
    spread: float | None = None
    """The mean and the deviation of a column of numbers, with its extremes pulled in."""
    coded: bool = False
    """Whether it has categories, or only a few different numbers."""
    common: tuple[tuple[float, float], ...] = ()
    """Values that many inputs have, each with its share."""
    bearings: tuple[tuple[int, int | None, float], ...] = ()
    """A class, a category if the column has them, and the correlation between the two."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    examples: int
    """Rounded down to a multiple of `FEWEST`, so that it does not give a small class's count away."""
    classes: tuple[int | None, ...]
    """Each one's count, or None if that is under `FEWEST`."""
    columns: tuple[ColumnSummary, ...]
