"""Images and labels as NumPy arrays, from an `.npz` file or from a data set's own files."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from coward.data.examples import Examples, Inputs, Notes, Reading, RowNames, Stored
from coward.data.labels import Classes
from coward.data.npz import Unpacked
from coward.data.pictures import Format
from coward.data.scales import STRETCHED, between, scale_for
from coward.errors import InputError

Array = NDArray[Any] | Unpacked
Arrays = tuple[NDArray[Any], NDArray[Any]]
SCANNED_BYTES = 1 << 24


def from_arrays(images: Array, labels: Array | None, form: Format, classes: Classes | None) -> Reading:
    check_lengths(images, *([] if labels is None else [labels]))
    turn, (scale, remark) = _channels_first(images.shape, form.shape), _scale(images, form)
    sizes, rows = torch.tensor(turn(images[:1]).shape[-2:]).expand(len(images), 2), torch.arange(len(images))
    pixels = Stored(lambda rows: form.fit(torch.from_numpy(turn(scale(images[rows])))), rows, sizes=sizes)
    found = torch.zeros(len(images), dtype=torch.long) if labels is None else class_numbers(labels[:], classes)
    reading = Reading(Examples(pixels, found), row_names(len(images)), Notes())
    if remark:
        reading.notes.add(remark, "the whole array")
    return reading


def as_saved(
    arrays: Mapping[str, Unpacked], example: Inputs, classes: Classes | None, *, images: bool = False
) -> Reading:
    """For a task whose targets, in `y`, are its own affair. Nothing is resized, and only uint8 `images` are scaled."""
    check_lengths(*arrays.values())
    wanted = example if isinstance(example, dict) else {"x": example}
    for name, like in wanted.items():
        array = arrays[name]
        one_channel = images and like.shape[1] == 1 and len(array.shape) == like.dim() - 1
        if array.dtype.kind not in "buif" or not (one_channel or len(array.shape) == like.dim()):
            found = f"{array.dtype} of shape {array.shape}"
            raise InputError(f"the array {name} is {found}, and the task's example has shape {tuple(like.shape)}")

    def read(rows: list[int]) -> Inputs:
        found = {name: _tensor(arrays[name], rows, like.is_floating_point()) for name, like in wanted.items()}
        if isinstance(example, dict):
            return found
        inputs = found["x"] / 255 if images and arrays["x"].dtype == np.uint8 else found["x"]
        return inputs if inputs.dim() == example.dim() else inputs[:, None]

    rows = torch.arange(len(next(iter(arrays.values()))))
    targets = _targets(arrays["y"], classes, rows) if "y" in arrays else torch.zeros_like(rows)
    return Reading(Examples(Stored(read, rows), targets), row_names(len(rows)))


def _targets(array: Unpacked, classes: Classes | None, rows: Tensor) -> Tensor | Stored:
    if classes and array.shape[1:] in ((), (1,)) and (array.dtype.kind != "f" or (array[:] % 1 == 0).all()):
        return class_numbers(array[:], classes)
    if array.dtype.kind not in "buif":
        raise InputError(f"the array y has dtype {array.dtype}; save numbers, or give the task its classes")
    read = partial(_tensor, array, floats=array.dtype.kind == "f")
    return read(rows.tolist()) if len(array.shape) == 1 else Stored(read, rows)


def _tensor(array: Unpacked, rows: list[int], floats: bool) -> Tensor:
    found = torch.from_numpy(array[rows].astype(np.float32 if floats else np.int64))
    if not found.isfinite().all():
        raise InputError(f"row {rows[int((~found.isfinite()).nonzero()[0, 0])]} of an array holds NaN or infinity")
    return found


def check_lengths(*arrays: Array) -> None:
    if len({array.shape[:1] for array in arrays}) > 1 or not arrays[0].shape or not len(arrays[0]):
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(f"expected one label for each image or other input, and found arrays of shape {shapes}")


def row_names(count: int) -> RowNames:
    return RowNames("", np.arange(count))


def _channels_first(found: tuple[int, ...], shape: tuple[int, ...]) -> Callable[[NDArray[Any]], NDArray[Any]]:
    if len(found) == 2 and shape[0] == 1 and found[1] == np.prod(shape):
        return lambda images: images.reshape(-1, *shape)
    if len(found) == len(shape):
        return lambda images: images[:, None]
    if len(found) == len(shape) + 1:
        first, last = (found[axis] in (1, 3, 4, shape[0]) for axis in (1, -1))
        if found[1:] != shape and (found[1:] == (*shape[1:], shape[0]) or (last and not first)):
            return lambda images: np.moveaxis(images, -1, 1)
        if found[1:] == shape or (first and not last):
            return lambda images: images
    raise InputError(f"cannot tell the channels in images of shape {found}; save them as N x H x W x C")


def _scale(images: Array, form: Format) -> tuple[Callable[[NDArray[Any]], NDArray[Any]], str | None]:
    """The range is judged on the whole array, so that every batch and shard reads it alike."""
    if images.dtype == np.uint8:
        return lambda part: part, None
    if images.dtype.kind not in "buif":
        raise InputError(f"the images have dtype {images.dtype}; save them as uint8, or float in [0, 1]")
    step = max(1, SCANNED_BYTES // (int(np.prod(images.shape[1:])) * images.dtype.itemsize or 1))
    parts = (images[start : start + step] for start in range(0, len(images), step))
    found = np.array([(part.min(), part.max(), (part % 1 == 0).all()) for part in parts], dtype=float)
    lowest, highest, whole = found[:, 0].min(), found[:, 1].max(), found[:, 2].all()
    if images.dtype.kind in "bf" and lowest >= 0 and highest <= 1 and not form.pixel_range:
        return lambda part: part.astype(np.float32), None
    if whole and lowest >= 0 and highest <= 255 and not form.pixel_range:
        return lambda part: part.astype(np.uint8), None
    if np.isfinite([lowest, highest]).all():
        black, white, remark = scale_for(lowest, highest, "i" if whole else "f", form.pixel_range)
        if remark != STRETCHED:
            return lambda part: between(part, black, white), remark
    raise InputError(
        f"pixel values run from {lowest:g} to {highest:g}; save them as uint8 or as float in [0, 1], "
        "or have the operator set pixel_range"
    )


def class_numbers(labels: NDArray[Any], classes: Classes | None) -> Tensor:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        if classes is not None and labels.shape[1] != len(classes):
            raise InputError(f"the one-hot labels have {labels.shape[1]} columns for {len(classes)} classes")
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "buifUS":
        raise InputError(f"expected a class number or name for each image, not {labels.dtype} of shape {labels.shape}")
    names, places = np.unique(labels.astype(int) if labels.dtype.kind == "b" else labels, return_inverse=True)
    if classes is not None:
        places = np.array([classes.number(name) for name in names.astype(str).tolist()])[places]
    elif labels.dtype.kind not in "US":
        if not (valid := (labels >= 0) & (labels < 2**31) & (labels % 1 == 0)).all():
            raise InputError(f"label {labels[~valid][0]} is not a class number")
        places = labels
    return torch.from_numpy(places.astype(np.int64))
