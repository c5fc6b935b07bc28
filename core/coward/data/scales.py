"""Values of more than 8 bits, as grey levels from 0 to 1. One rule holds at every site, and in prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coward.errors import InputError

PixelRange = Sequence[float] | None
"""The values that become black and white, where the federation has set them."""

DEPTHS = (8, 12, 16)
"""A file does not say how many of its 16 bits the scanner used. `init` takes the first of these that holds a sample."""
STRETCHED = "stretched over its own range, as neither the file nor pixel_range gives one"


class UnsettledDepth(InputError):
    def __init__(self, peak: float) -> None:
        super().__init__(
            f"its values end at {peak:g}, so it may use 12 of its 16 bits or be dark; have the operator settle that, "
            "as in `coward set DIR pixel_range=0,4095`"
        )


def to_unit(values: NDArray[Any], pixel_range: PixelRange) -> tuple[NDArray[np.float32], str]:
    """With a remark that states the scale."""
    lowest, highest, remark = scale_for(float(values.min()), float(values.max()), values.dtype.kind, pixel_range)
    return between(values, lowest, highest), remark


def scale_for(lowest: float, highest: float, kind: str, pixel_range: PixelRange) -> tuple[float, float, str]:
    """For values of this NumPy `kind` that run from `lowest` to `highest`."""
    if not np.isfinite([lowest, highest]).all():
        raise ValueError("its pixel values hold NaN or infinity")
    if pixel_range:
        clipped = ", beyond which its values were clipped" * bool(highest > pixel_range[1] or lowest < pixel_range[0])
        return (
            pixel_range[0],
            pixel_range[1],
            f"read on the range from {pixel_range[0]:g} to {pixel_range[1]:g}{clipped}",
        )
    if kind == "f" and lowest >= 0 and highest <= 1:
        return 0, 1, "read on the range from 0 to 1"
    if kind in "iu" and lowest >= 0 and highest < 2**16:
        if 0 < highest < 2**12:
            raise UnsettledDepth(highest)
        return 0, 2**16 - 1, "read on the 16-bit range, from 0 to 65535"
    return lowest, highest, STRETCHED


def between(values: NDArray[Any], lowest: float, highest: float) -> NDArray[np.float32]:
    scaled: NDArray[np.float32] = ((values.astype(np.float64) - lowest) / (highest - lowest or 1)).astype(np.float32)
    return scaled.clip(0, 1)
