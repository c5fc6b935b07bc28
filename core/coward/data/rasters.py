"""The files that Pillow reads, as a viewer shows them."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from coward.data.scales import DEPTHS, PixelRange, to_unit

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".jfif", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp", ".avif")
LARGE, SPARE = 2**25, 4
"""An image of more pixels is first made smaller, to no less than this multiple of the size that is wanted."""
SAMPLED = 500
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16([BLN])")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # past its limit, Pillow raises an error


def read_raster(
    file: Path, wanted: Sequence[int], pixel_range: PixelRange
) -> tuple[NDArray[Any], list[str], tuple[int, int]]:
    """One frame of rows, columns and channels. With remarks on how it was read, and the file's height and width."""
    with Image.open(file) as opened:
        size, is_inverted = opened.size[::-1], opened.format == "TIFF" and opened.getexif().get(262) == 0
        more = getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO"  # a camera's further frames are previews
        remarks, values = ["only the first frame was read"] * more, _values(file, opened, wanted)
    if values.dtype == np.uint8:
        return values[None], remarks, size
    shown, scale = to_unit(values, pixel_range)
    remarks += [scale, *["white is 0 in the file, so it was inverted"] * is_inverted]
    return (1 - shown if is_inverted else shown)[None], remarks, size


def range_of(files: Iterable[Path]) -> list[float] | None:
    """For a sample that has images of more than 8 bits, the range of the first depth that holds them."""
    peaks = []
    for file in islice((file for file in files if file.suffix.lower() in (".png", ".tif", ".tiff", ".pgm")), SAMPLED):
        with suppress(OSError), Image.open(file) as opened:
            if (opened.mode.startswith("I") or _is_deep_colour(opened)) and (
                values := _values(file, opened, (1, 1))
            ).min() >= 0:
                peaks.append(int(values.max()))
    return next(([0, 2**bits - 1] for bits in DEPTHS if peaks and max(peaks) < 2**bits), None)


def _values(file: Path, opened: ImageFile.ImageFile, wanted: Sequence[int]) -> NDArray[Any]:
    if not _is_deep_colour(opened):
        return np.atleast_3d(np.array(_shown(opened, wanted)))
    # Pillow keeps the high byte of such a colour. Told that the bytes come in the other order, it keeps the low one.
    with Image.open(file) as again:
        again.tile = [tile._replace(args=_swapped(tile.args)) for tile in again.tile]
        high, low = (np.array(ImageOps.exif_transpose(image))[..., :3].astype(np.uint16) for image in (opened, again))
    values: NDArray[Any] = high << 8 | low
    return values


def _is_deep_colour(opened: ImageFile.ImageFile) -> bool:
    return bool(opened.tile and _DEEP_COLOUR.search(str(opened.tile[0][3])))


def _swapped(arguments: Any) -> Any:
    if isinstance(arguments, tuple):
        return _swapped(arguments[0]), *arguments[1:]
    return arguments[:-1] + ("L" if arguments.endswith("B") else "B")


def _shown(image: Image.Image, wanted: Sequence[int]) -> Image.Image:
    """Upright, on white, and in grey or RGB. A deep image keeps its values, which Pillow's conversion would clip."""
    is_deep, is_clear = image.mode.startswith(("I", "F")), image.has_transparency_data
    mode = image.mode if is_deep else "RGBA" if is_clear else "L" if image.mode in ("1", "L") else "RGB"
    if image.width * image.height > LARGE and (factor := min(image.size) // (SPARE * max(wanted))) > 1:
        image.getexif()  # which the smaller copy then has too
        image = _converted(image, "I" if mode.startswith("I") else mode).reduce(min(factor, 16))
    ImageOps.exif_transpose(image, in_place=True)
    image = image if is_deep else _converted(image, mode)
    return (
        Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB") if mode == "RGBA" else image
    )


def _converted(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)
