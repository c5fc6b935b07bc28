"""Reading labelled data from the places where people keep it."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from coward.data import npz, splits
from coward.data.examples import Examples, Reading, Shard
from coward.data.folders import subfolders
from coward.data.images import ImageReader
from coward.data.official import find_official
from coward.data.pictures import Format
from coward.data_sets import DATA_SETS

__all__ = ["Examples", "Reading", "Shard", "class_folders", "has_test_split", "has_two_held_out_parts", "load_images"]

_WHOLE = Shard()


def load_images(
    path: str | Path | None,
    *,
    name: str,
    shape: tuple[int, ...],
    classes: Sequence[str] | None,
    split: str = "train",
    shard: Shard = _WHOLE,
) -> Examples:
    """The images at `path`, in memory, fitted to `shape` and labelled by `classes`, for the task called `name`.

    `Task.read` takes any kind of input, and leaves images on disk.
    """
    reader = ImageReader(Format(tuple(shape)), name)
    return reader.read(path, classes, split=split, shard=shard).examples.in_memory()


def class_folders(path: Path) -> list[str]:
    inner = splits.locate(path, "train")
    return [folder.name for folder in subfolders(inner)] if inner.is_dir() else []


def has_test_split(path: Path | None, name: str) -> bool:
    """Whether it holds a part that is held out, beside the one for training."""
    if path is None:
        return name in DATA_SETS
    path = path.expanduser()
    return bool(_held_out_parts(path) or (path.is_dir() and find_official(name, path, "test")))


def has_two_held_out_parts(path: Path | None) -> bool:
    """Whether it has one for validation, and another for testing."""
    parts = _held_out_parts(path.expanduser()) if path else set()
    return splits.choose("validation", parts) != splits.choose("test", parts)


def _held_out_parts(path: Path) -> set[str]:
    parts = splits.parts_of(path) if path.is_dir() else npz.parts_in(path) if zipfile.is_zipfile(path) else ()
    return set(parts) & set(splits.NAMES["test"])
