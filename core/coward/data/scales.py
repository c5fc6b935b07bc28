"""Values of more than 8 bits, as grey levels from 0 to 1. One rule holds at every site, and in prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

PixelRange = Sequence[float] | None
"""The values that become black and white, where the federation has set them."""

# A file does not say how many of its 16 bits the scanner used. These lie so far apart that an image is taken for
# a shallower one only if it is darker than a sixteenth of its own range.
DEPTHS = (8, 12, 16)


def to_unit(values: NDArray[Any], pixel_range: PixelRange) -> tuple[NDArray[np.float32], str]:
    """With a remark that states the scale."""
    lowest, highest, remark = scale_for(float(values.min()), float(values.max()), values.dtype.kind, pixel_range)
    return between(values, lowest, highest), remark


def scale_for(lowest: float, highest: float, kind: str, pixel_range: PixelRange) -> tuple[float, float, str]:
    """For values of this NumPy `kind` that run from `lowest` to `highest`."""
    if not np.isfinite([lowest, highest]).all():
        raise ValueError("its pixel values hold NaN or infinity")
    if pixel_range:
        return pixel_range[0], pixel_range[1], f"read on the range from {pixel_range[0]:g} to {pixel_range[1]:g}"
    if kind == "f" and lowest >= 0 and highest <= 1:
        return 0, 1, "read on the range from 0 to 1"
    for bits in DEPTHS if kind in "iu" and lowest >= 0 else ():
        if highest < 2**bits:
            return 0, 2**bits - 1, f"read on the {bits}-bit range, from 0 to {2**bits - 1}"
    return lowest, highest, STRETCHED


STRETCHED = "stretched over its own range, as neither the file nor pixel_range gives one"


def between(values: NDArray[Any], lowest: float, highest: float) -> NDArray[np.float32]:
    scaled: NDArray[np.float32] = ((values.astype(np.float64) - lowest) / (highest - lowest or 1)).astype(np.float32)
    return scaled.clip(0, 1)
