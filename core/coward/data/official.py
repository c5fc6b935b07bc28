"""The built-in data sets, from their official files on disk or by download."""

import gzip
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from coward.data.arrays import Arrays
from coward.data_sets import DATA_SETS
from coward.errors import CowardError, InputError
from coward.io.cache import cache_folder

# For each CIFAR set: the binary version's folder, its training and test files, the label bytes before each image,
# and the Python version's folder.
_CIFAR = {
    "cifar10": ("cifar-10-batches-bin", "data_batch_?.bin", "test_batch.bin", 1, "cifar-10-batches-py"),
    "cifar100": ("cifar-100-binary", "train.bin", "test.bin", 2, "cifar-100-python"),
}


def find_official(name: str, folder: Path, split: str) -> Arrays | None:
    """The set's arrays, if `folder` holds its official files, bare or as torchvision lays them out."""
    if name in _CIFAR:
        return _find_cifar(name, folder, split)
    if name in DATA_SETS and DATA_SETS[name].torchvision:
        return _find_idx(name, folder, split)
    return None


def fetch(name: str, split: str) -> Arrays:
    """The set's arrays, downloaded once into the user's cache. `digits` comes with scikit-learn."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        rows = (np.arange(len(digits.target)) % 5 == 0) == (split == "test")
        return digits.images[rows] / 16, digits.target[rows]
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / f"{name}.lock"):  # sites on one machine share the cache
            return _through_torchvision(name, cache_folder(), split, download=True)
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CowardError(f"cannot download {name} ({cause})") from error


def _through_torchvision(name: str, root: Path, split: str, *, download: bool) -> Arrays:
    from torchvision import datasets

    options = {"split": "mnist"} if name == "emnist" else {}
    found = getattr(datasets, str(DATA_SETS[name].torchvision))(
        root, train=split == "train", download=download, **options
    )
    return _upright(name, np.asarray(found.data)), np.asarray(found.targets)


def _upright(name: str, images: NDArray[Any]) -> NDArray[Any]:
    return images.transpose(0, 2, 1) if name == "emnist" else images  # EMNIST's files hold each image transposed


def _find_cifar(name: str, folder: Path, split: str) -> Arrays | None:
    binary, train, test, label_bytes, python = _CIFAR[name]
    for place in (folder, folder / binary):
        if files := sorted(place.glob(train if split == "train" else test)):
            if broken := [file.name for file in files if file.stat().st_size % (label_bytes + 3072)]:
                raise InputError(f"{broken[0]} is cut short, or is not a {name} file")
            rows = np.concatenate([np.fromfile(file, np.uint8) for file in files]).reshape(-1, label_bytes + 3072)
            return rows[:, label_bytes:].reshape(-1, 3, 32, 32), rows[:, label_bytes - 1]
    for root in (folder, folder.resolve().parent) if folder.resolve().name == python else (folder,):
        if (root / python).is_dir():
            try:  # torchvision opens these pickles only if their checksums are the official ones
                return _through_torchvision(name, root, split, download=False)
            except RuntimeError as error:
                raise InputError(f"the files in {python} are incomplete, or are not the official ones") from error
    return None


def _find_idx(name: str, folder: Path, split: str) -> Arrays | None:
    stem = f"emnist-mnist-{split}" if name == "emnist" else {"train": "train", "test": "t10k"}[split]
    for place in (folder, folder / "raw", folder / str(DATA_SETS[name].torchvision) / "raw"):
        images, labels = (
            sorted(file for file in place.glob(f"{stem}-{part}[-.]idx?-ubyte*") if file.is_file())
            for part in ("images", "labels")
        )
        if images and not labels:
            raise InputError(f"{images[0].name} has no {stem}-labels file beside it")
        if images:
            return _upright(name, _read_idx(images[0])), _read_idx(labels[0])
    return None


def _read_idx(file: Path) -> NDArray[np.uint8]:
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        sizes = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + 4 * len(sizes)).reshape(sizes)
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{file.name} is cut short, or is not an IDX file") from error
