"""Reading labelled images from the places where people keep them."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from coward.data.arrays import from_arrays, read_npz
from coward.data.folders import read_class_folders, subfolders
from coward.data.images import Images, Shard
from coward.data.official import fetch, find_official
from coward.errors import InputError
from coward.tasks.datasets import DATA_SETS

__all__ = ["Images", "Shard", "class_folders", "has_test_split", "load_images"]

_SPLIT_FOLDERS = {"train": ("train", "training"), "test": ("test", "testing", "val", "valid", "validation")}
_WHOLE = Shard()


def load_images(
    path: str | Path | None,
    *,
    name: str,
    shape: tuple[int, ...],
    classes: Sequence[str] | None,
    split: str = "train",
    shard: Shard = _WHOLE,
) -> Images:
    """The images at `path`, fitted to `shape` and labelled by `classes`, for the task called `name`.

    `path` is a folder of class folders, an `.npz` file, or a folder with a built-in set's official files. Where it
    holds both, `split` chooses between `train` and `test`. With no path, a built-in set is downloaded.
    """
    if path is None:
        if name not in DATA_SETS:
            raise InputError(f"the task {name} has no built-in images; name yours with --data")
        images = from_arrays(fetch(name, split), shape, classes, shard)
    else:
        try:
            images = _read(Path(path).expanduser(), name, shape, classes, split, shard)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    if not len(images):
        raise InputError(f"shard {shard.number}/{shard.count} of {path or name} holds no image")
    return images


def _read(
    path: Path, name: str, shape: tuple[int, ...], classes: Sequence[str] | None, split: str, shard: Shard
) -> Images:
    if not path.exists():
        raise InputError("no such file or folder")
    if not path.is_dir():
        return from_arrays(read_npz(path, split), shape, classes, shard)
    if official := find_official(name, path, split):
        return from_arrays(official, shape, classes, shard)
    return read_class_folders(_split_folder(path, split) or path, shape, classes, shard)


def _split_folder(path: Path, split: str) -> Path | None:
    children = {child.name.lower(): child for child in subfolders(path)}
    # "train" is also a class of CIFAR-100; a class folder holds images, and a split holds class folders.
    return next(
        (children[name] for name in _SPLIT_FOLDERS[split] if name in children and subfolders(children[name])), None
    )


def class_folders(path: Path) -> list[str]:
    return [folder.name for folder in subfolders(_split_folder(path, "train") or path)]


def has_test_split(path: Path | None, name: str) -> bool:
    """Whether `load_images` finds test images there. Without any, it gives the training images for both splits."""
    if path is None:
        return name in DATA_SETS
    if (path := path.expanduser()).is_dir():
        return bool(_split_folder(path, "test") or find_official(name, path, "test"))
    with zipfile.ZipFile(path) as archive:
        return {"x_test.npy", "y_test.npy"} <= {member.lower() for member in archive.namelist()}
