"""Images and labels as NumPy arrays, from an `.npz` file or from a data set's own files."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coward.data.images import Images, Shard, class_number, fit
from coward.errors import InputError

Arrays = tuple[NDArray[Any], NDArray[Any]]


def read_npz(file: Path, split: str) -> Arrays:
    """The arrays `x_SPLIT` and `y_SPLIT`, or else `x` and `y`, or else the training pair."""
    if not zipfile.is_zipfile(file):
        raise InputError("not an .npz file or a folder; unpack an archive first")
    try:
        with np.load(file) as archive:
            names = {name.lower(): name for name in archive.files}
            for suffix in (f"_{split}", "", "_train"):
                if f"x{suffix}" in names and f"y{suffix}" in names:
                    return archive[names[f"x{suffix}"]], archive[names[f"y{suffix}"]]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read its arrays: {error}") from error
    found = ", ".join(list(names.values())[:8]) or "nothing"
    raise InputError(f"expected the arrays x and y, or x_{split} and y_{split}, and found {found}")


def from_arrays(arrays: Arrays, shape: tuple[int, ...], classes: Sequence[str] | None, shard: Shard) -> Images:
    images, labels = arrays
    if images.ndim == 0 or labels.ndim == 0 or len(images) != len(labels) or not len(labels):
        raise InputError(
            f"expected one label for each image, and found arrays of shape {images.shape} and {labels.shape}"
        )
    pixels = _pixels(_channels_first(images, shape), shard)
    return Images(fit(pixels, shape), _labels(labels, classes)[shard.rows])


def _channels_first(images: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if images.ndim == 2 and shape[0] == 1 and images.shape[1] == shape[1] * shape[2]:
        return images.reshape(-1, *shape)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4:
        if images.shape[1:] == shape:
            return images
        first, last = (images.shape[axis] in (1, 3, 4, shape[0]) for axis in (1, 3))
        if images.shape[1:] == (*shape[1:], shape[0]) or (last and not first):
            return images.transpose(0, 3, 1, 2)
        if first and not last:
            return images
    raise InputError(f"cannot tell the channels in images of shape {images.shape}; save them as N x H x W x C")


def _pixels(images: NDArray[Any], shard: Shard) -> Tensor:
    """The range is judged on the whole array, so that every shard reads it alike."""
    if images.dtype.kind not in "buif":
        raise InputError(f"the images have dtype {images.dtype}; save them as uint8, or float in [0, 1]")
    part = images[shard.rows]
    lowest, highest = images.min(), images.max()
    if images.dtype.kind in "bf" and lowest >= 0 and highest <= 1:
        return torch.from_numpy(part.astype(np.float32))
    if lowest >= 0 and highest <= 255 and (images.dtype.kind != "f" or (images == images.round()).all()):
        return torch.from_numpy(part.astype(np.uint8))
    if images.dtype == np.uint16:
        return torch.from_numpy(part.astype(np.float32) / 65535)
    raise InputError(f"pixel values run from {lowest:g} to {highest:g}; save them as uint8, or float in [0, 1]")


def _labels(labels: NDArray[Any], classes: Sequence[str] | None) -> Tensor:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        if classes is not None and labels.shape[1] != len(classes):
            raise InputError(f"the one-hot labels have {labels.shape[1]} columns for {len(classes)} classes")
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "buifUS":
        raise InputError(f"expected a class number or name for each image, not {labels.dtype} of shape {labels.shape}")
    if labels.dtype.kind in "US":
        names, labels = np.unique(labels.astype(str), return_inverse=True)
        if classes is not None:
            labels = np.array([class_number(str(name), classes) for name in names])[labels]
    highest = np.iinfo(np.int32).max if classes is None else len(classes) - 1
    if not (valid := (labels >= 0) & (labels <= highest) & (labels == np.floor(labels))).all():
        raise InputError(f"label {labels[~valid][0]} is not a class number from 0 to {highest}")
    return torch.from_numpy(labels.astype(np.int64))
