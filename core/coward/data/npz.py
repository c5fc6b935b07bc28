"""The arrays of an `.npz` file, unpacked to disk so that none has to fit in memory."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coward.data import splits
from coward.errors import InputError

_OTHER_NAMES = {"x": "images", "y": "labels"}  # MedMNIST's, as in train_images


class Unpacked:
    """Stands for an array. Each read maps the file anew, so that pages which were read do not stay resident."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="coward-data-")
        self._file = Path(self._folder.name) / "array.npy"
        with archive.open(member) as source, self._file.open("wb") as target:
            shutil.copyfileobj(source, target)
        mapped = np.load(self._file, mmap_mode="r")
        self.shape, self.dtype = mapped.shape, mapped.dtype

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return np.array(np.load(self._file, mmap_mode="r")[rows])


def read_npz(file: Path, split: str, names: Sequence[str] = ("x", "y")) -> list[Unpacked]:
    """For each name: `NAME_SPLIT`, `SPLIT_NAME` or, in a file with no parts, `NAME`."""
    if not zipfile.is_zipfile(file):
        raise InputError("not a folder, a .csv or an .npz file; unpack an archive first")
    try:
        with zipfile.ZipFile(file) as archive:
            parts = _parts(archive, names)
            if (part := splits.choose(split, parts) or "") in parts:
                return [Unpacked(archive, member) for member in parts[part]]
            found = ", ".join(member.removesuffix(".npy") for member in archive.namelist()[:8]) or "nothing"
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read its arrays: {error}") from error
    wanted = " and ".join(names), " and ".join(f"{name}_{splits.NAMES[split][0]}" for name in names)
    raise InputError(f"expected the arrays {wanted[0]}, or {wanted[1]}, and found {found}")


def parts_in(file: Path) -> list[str]:
    with zipfile.ZipFile(file) as archive:
        return list(_parts(archive, ["y"]))


def _parts(archive: zipfile.ZipFile, names: Sequence[str]) -> dict[str, list[str]]:
    members = {member.lower().removesuffix(".npy"): member for member in archive.namelist()}

    def find(name: str, part: str) -> str:
        words = name.lower(), _OTHER_NAMES.get(name, name.lower())
        spellings = (f"{a}_{b}".strip("_") for word in words for a, b in ((word, part), (part, word)))
        return next((members[spelling] for spelling in spellings if spelling in members), "")

    parts = {part: [find(name, part) for name in names] for part in ("", *splits.NAMES["train"], *splits.NAMES["test"])}
    return {part: found for part, found in parts.items() if all(found)}
