"""Which part of a path is for training, and which is held out. Training data never stands in for a held-out part."""

from collections.abc import Collection
from pathlib import Path

from coward.data.folders import entries, subfolders
from coward.data.sheets import is_sheet
from coward.errors import InputError

_VALIDATION, _TEST = ("val", "valid", "validation"), ("test", "testing")
NAMES = {"train": ("train", "training"), "validation": _VALIDATION + _TEST, "test": _TEST + _VALIDATION}


def choose(split: str, offered: Collection[str]) -> str | None:
    """The name of the part, or None if the data has no parts, and so is whatever the user gave it as."""
    if found := next((name for name in NAMES[split] if name in offered), None):
        return found
    if split != "train" and any(name in offered for name in NAMES["train"]):
        raise InputError("it holds training data alone, and no part named val or test")
    if split == "train" and "" not in offered and any(name in offered for name in NAMES["test"]):
        raise InputError("it holds a held-out part alone, and no part named train")
    return None


def parts_of(folder: Path) -> dict[str, Path]:
    """Folders of class folders, and CSV files, that are named as parts."""
    # "train" is also a class of CIFAR-100; a class folder holds images, and a part holds class folders.
    return {
        entry.stem.lower(): entry
        for entry in sorted(entries(folder), key=is_sheet)
        if entry.stem.lower() in NAMES["train"] + NAMES["test"]
        if is_sheet(entry) or (entry.is_dir() and (subfolders(entry) or any(map(is_sheet, entries(entry)))))
    }


def locate(path: Path, split: str) -> Path:
    """The CSV, the folder of class folders or the other file that holds `split`."""
    if not path.exists():
        raise InputError("no such file or folder")
    if path.is_dir() and (name := choose(split, parts := parts_of(path))):
        return parts[name]
    return path


def sole_sheet(path: Path) -> Path:
    """`path` itself, unless it is a folder."""
    if not path.is_dir():
        return path
    if len(sheets := [entry for entry in entries(path) if is_sheet(entry)]) != 1:
        raise InputError(f"expected a CSV file, or a folder with one or with train.csv, and found {len(sheets)} there")
    return sheets[0]
