"""A folder of class folders, each holding image files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from coward.data.images import Images, Shard, class_number, fit
from coward.errors import InputError

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".jfif", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# Pictures that Pillow cannot decode. Passing over them would silently train on part of the data.
UNREADABLE = {".dcm", ".heic", ".heif"}


def subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and _visible(entry.name))


def read_class_folders(folder: Path, shape: tuple[int, ...], classes: Sequence[str] | None, shard: Shard) -> Images:
    """Labels come from `classes`. Only a planting set, which has no class list, is numbered by its folders' order."""
    files: list[tuple[Path, int]] = []
    for position, child in enumerate(subfolders(folder)):
        if pictures := _pictures(child):
            try:
                label = position if classes is None else class_number(child.name, classes)
            except InputError as error:
                raise InputError(f"folder {child.name!r} names an {error}") from None
            files += [(picture, label) for picture in pictures]
    if not files:
        raise InputError(
            "no images here; expected one folder of images for each class, or the data set's official files"
        )
    files = files[shard.rows]
    pixels = torch.empty(len(files), *shape, dtype=torch.uint8)
    for row, (picture, _) in enumerate(files):
        pixels[row] = fit(decode(picture, folder)[None], shape)[0]
    return Images(pixels, torch.tensor([label for _, label in files], dtype=torch.long))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def _pictures(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if _visible(entry.name))
    pictures = [entry for entry in entries if entry.suffix.lower() in SUFFIXES | UNREADABLE]
    return pictures + [picture for entry in entries if entry.is_dir() for picture in _pictures(entry)]


def decode(picture: Path, folder: Path) -> Tensor:
    try:
        with Image.open(picture) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode == "F":
                raise ValueError("its pixels are floats of unknown range; save it with 8 or 16 bits")
            if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
                array = (np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8)[..., None]
            else:
                array = np.array(image.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {picture.relative_to(folder)}: {error}") from error
    return torch.from_numpy(array).permute(2, 0, 1)
