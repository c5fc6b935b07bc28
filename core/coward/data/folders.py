"""Image files on disk: in class folders, or listed with their labels in a CSV."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from coward.data.examples import Examples, Notes, Reading, Stored
from coward.data.labels import class_number
from coward.data.pictures import Format, is_image
from coward.data.sheets import Sheet
from coward.errors import InputError

FILE_COLUMN = "file"
_LITTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")
_NO_IMAGE = "passed over, as it is not an image"


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def entries(folder: Path) -> list[Path]:
    """Without what file managers and archivers leave behind."""
    names = (name for name in os.listdir(folder) if not name.startswith(".") and name.lower() not in _LITTER)  # noqa: PTH208
    return [folder / name for name in sorted(names)]


def read_class_folders(folder: Path, form: Format, classes: Sequence[str] | None) -> Reading:
    """Labels come from `classes`. Only a planting set, which has no class list, is numbered by its folders' order."""
    files, labels, notes = list[str](), list[int](), Notes()
    for position, child in enumerate(subfolders(folder)):
        if pictures := list(_pictures(child, notes)):
            try:
                labels += [position if classes is None else class_number(child.name, classes)] * len(pictures)
            except InputError as error:
                raise InputError(f"folder {child.name!r} names an {error}") from None
            files += pictures
    if not files:
        raise InputError(
            "no images here; expected one folder of images for each class, a CSV of labels, or a set's official files"
        )
    for entry in entries(folder):
        if not entry.is_dir():
            notes.add("passed over, as it is in no class folder", entry)
    return _reading(files, labels, form, notes)


def read_loose(path: Path, form: Format) -> Reading:
    """One image, or all that a folder holds, with no labels."""
    notes = Notes()
    files = list(_pictures(path, notes)) if path.is_dir() else [str(path)]
    return _reading(files, [0] * len(files), form, notes)


def read_listed(file: Path, form: Format, classes: Sequence[str] | None, label: str | None) -> Reading:
    """Paths start at the CSV's folder. A bare name may also be in one of the folders beside the CSV."""
    sheet, notes = Sheet(file, [FILE_COLUMN], label), Notes()
    beside: defaultdict[str, list[Path]] = defaultdict(list)
    files, labels = list[str](), list[int]()
    for row, (name,), text in sheet.rows():
        if not (path := file.parent / name.replace("\\", "/")).is_file():
            if not beside:
                for entry in (entry for child in subfolders(file.parent) for entry in entries(child)):
                    beside[entry.name].append(entry)
            if len(found := beside[name]) != 1:
                cause = f"{name!r} is in both {found[0].parent} and {found[1].parent}" if found else f"no file {name!r}"
                raise sheet.error(row, FILE_COLUMN, cause)
            path = found[0]
        files.append(str(path))
        labels.append(sheet.class_of(row, text, classes))
    listed = set(files)
    for entry in (entry for folder in {Path(name).parent for name in files} for entry in entries(folder)):
        if str(entry) not in listed and is_image(entry):
            notes.add(f"passed over, as {file.name} does not list it", entry)
    return _reading(files, labels, form, notes)


def _pictures(folder: Path, notes: Notes, above: tuple[Path, ...] = ()) -> Iterator[str]:
    if folder.resolve() in above:  # a link back to where it started
        return
    for entry in sorted(entries(folder), key=Path.is_dir):
        if entry.is_dir():
            yield from _pictures(entry, notes, (*above, folder.resolve()))
        elif is_image(entry):
            yield str(entry)
        else:
            notes.add(_NO_IMAGE, entry)


def _reading(files: list[str], labels: list[int], form: Format, notes: Notes) -> Reading:
    sizes = torch.zeros(len(files), 2)

    def read(rows: list[int]) -> Tensor:
        batch = torch.empty(len(rows), *form.shape, dtype=torch.uint8)
        for place, row in enumerate(rows):
            pixels, remarks, size = form.read(Path(files[row]))
            sizes[row] = torch.tensor(size)
            if pixels.is_floating_point() and batch.dtype == torch.uint8:
                batch = batch / 255
            batch[place] = pixels / 255 if pixels.dtype != batch.dtype else pixels
            for remark in remarks:
                notes.add(remark, files[row])
        return batch

    stored = Stored(read, torch.arange(len(files)), sizes=sizes)
    return Reading(Examples(stored, torch.tensor(labels, dtype=torch.long)), files, notes)
