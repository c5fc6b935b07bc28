"""Turning a scan to one orientation, the one in which DICOM viewers show it.

Slices go from the feet up. An axial slice has the patient's front at the top and left on the right. Any other has the
head at the top, and then the left or the back on the right.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEFT, BACK, HEAD = range(3)
MOST_VALUES = 2**29


def oriented(values: NDArray[Any], directions: NDArray[Any]) -> NDArray[Any]:
    """`values` has frames, rows, columns and channels. `directions` has a row towards `LEFT`, `BACK` and `HEAD` for
    each of its rows and columns, and before those for its frames, if they lie in space."""
    from scipy.optimize import linear_sum_assignment

    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        return values
    axes, along = linear_sum_assignment(np.abs(directions / lengths), maximize=True)
    first, is_slice = 3 - len(axes), len(axes) == 2
    for axis, line in zip(axes, along, strict=True):
        if (directions[axis, line] < 0) != (is_slice and line == HEAD):
            values = np.flip(values, first + axis)
    return values.transpose(*range(first), *(first + np.argsort(-along)), 3)


def check_size(shape: tuple[int, ...]) -> None:
    if (count := np.prod(shape, dtype=float)) > MOST_VALUES:
        raise ValueError(f"it has {count:,.0f} values, and the limit is {MOST_VALUES:,}")
