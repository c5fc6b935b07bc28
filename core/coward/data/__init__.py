"""Reading labelled images from the places where people keep them."""

from collections.abc import Sequence
from pathlib import Path

from coward.catalogue import DATA_SETS
from coward.data.arrays import from_arrays, read_npz
from coward.data.folders import read_class_folders, subfolders
from coward.data.images import Images, Shard
from coward.data.official import fetch, find_official
from coward.errors import InputError

__all__ = ["Images", "Shard", "load_images"]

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
    children = {child.name.lower(): child for child in subfolders(path)}
    for candidate in _SPLIT_FOLDERS[split]:
        # "train" is also a class of CIFAR-100; a class folder holds images, and a split holds class folders.
        if candidate in children and subfolders(children[candidate]):
            return read_class_folders(children[candidate], shape, classes, shard)
    return read_class_folders(path, shape, classes, shard)
