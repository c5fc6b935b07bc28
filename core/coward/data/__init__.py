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

__all__ = ["Examples", "Reading", "Shard", "class_folders", "has_test_split", "load_images"]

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
    if (path := path.expanduser()).is_dir():
        return bool(splits.parts_of(path).keys() & splits.NAMES["test"] or find_official(name, path, "test"))
    return zipfile.is_zipfile(path) and bool(set(npz.parts_in(path)) & set(splits.NAMES["test"]))
