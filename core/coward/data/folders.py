"""Image files on disk: in class folders, or listed with their labels in a CSV."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from coward.data.dicom import is_dicom, series_of
from coward.data.examples import Examples, Notes, Reading, Stored
from coward.data.labels import Classes
from coward.data.pictures import Format, is_image
from coward.data.sheets import Sheet
from coward.errors import InputError

FILE_COLUMN = "file"
_LITTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")
_NO_IMAGE = "passed over, as it is not an image"

Files = tuple[str, ...]
"""Of one input: a file, or the slices of a volume."""


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def entries(folder: Path) -> list[Path]:
    """Without what file managers and archivers leave behind."""
    names = (name for name in os.listdir(folder) if not name.startswith(".") and name.lower() not in _LITTER)  # noqa: PTH208
    return [folder / name for name in sorted(names)]


def read_class_folders(folder: Path, form: Format, classes: Classes | None) -> Reading:
    """Labels come from `classes`. Only a planting set, which has no class list, is numbered by its folders' order."""
    inputs, labels, notes = list[Files](), list[int](), Notes()
    for position, child in enumerate(subfolders(folder)):
        if found := list(pictures(child, form, notes)):
            try:
                labels += [position if classes is None else classes.number(child.name)] * len(found)
            except InputError as error:
                joint = " names an" if str(error).startswith("unknown") else ":"
                raise InputError(f"folder {child.name!r}{joint} {error}") from None
            inputs += found
    if not inputs:
        raise InputError(
            "no images here; expected one folder of images for each class, a CSV of labels, or a set's official files"
        )
    for entry in entries(folder):
        if not entry.is_dir():
            notes.add("passed over, as it is in no class folder", entry)
    return _reading(inputs, torch.tensor(labels), form, notes)


def read_loose(path: Path, form: Format) -> Reading:
    """One image, or all that a folder holds, with no labels."""
    notes = Notes()
    inputs: list[Files] = list(pictures(path, form, notes)) if path.is_dir() else [(str(path),)]
    return _reading(inputs, torch.zeros(len(inputs), dtype=torch.long), form, notes)


def read_listed(file: Path, form: Format, classes: Classes | None, label: str | None) -> Reading:
    """Paths start at the CSV's folder. A bare name may also be in one of the folders beside the CSV."""
    sheet, inputs = Sheet(file, [FILE_COLUMN], label), list[Files]()
    beside: defaultdict[str, list[Path]] = defaultdict(list)
    for row, name in enumerate(map(str.strip, sheet.cells(FILE_COLUMN).to_pylist())):
        if name and os.path.isdir(path := file.parent / name.replace("\\", "/")) and len(form.shape) == 4:  # noqa: PTH112
            if len(volumes := list(pictures(path, form, sheet.notes))) != 1:
                raise sheet.error(row, FILE_COLUMN, f"{name!r} holds {len(volumes)} volumes, and not one")
            inputs += volumes
            continue
        if not (name and os.path.isfile(path)):  # noqa: PTH113 - a Path would raise for a name that is too long
            if not beside:
                for entry in (entry for child in subfolders(file.parent) for entry in entries(child)):
                    beside[entry.name].append(entry)
            if len(found := beside[name]) != 1:
                cause = (
                    f"{name!r} is in both {found[0].parent} and {found[1].parent}"
                    if found
                    else f"no file {name[:200]!r}"
                )
                raise sheet.error(row, FILE_COLUMN, cause)
            path = found[0]
        inputs.append((str(path),))
    listed = {name for files in inputs for name in files}
    for entry in (entry for folder in {Path(name).parent for name in listed} for entry in entries(folder)):
        if str(entry) not in listed and is_image(entry):
            sheet.notes.add(f"passed over, as {file.name} does not list it", entry)
    return _reading(inputs, sheet.labels(classes), form, sheet.notes)


def pictures(folder: Path, form: Format, notes: Notes, above: tuple[Path, ...] = ()) -> Iterator[Files]:
    """For a task that takes volumes, the DICOM slices of one series in one folder make one."""
    if folder.resolve() in above:  # a link back to where it started
        return
    volumes: defaultdict[str, list[str]] = defaultdict(list)
    for entry in sorted(entries(folder), key=Path.is_dir):
        if entry.is_dir():
            yield from pictures(entry, form, notes, (*above, folder.resolve()))
        elif not is_image(entry) or (series := series_of(entry) if is_dicom(entry) else "") is None:
            notes.add(_NO_IMAGE, entry)
        elif series and len(form.shape) == 4:
            volumes[series].append(str(entry))
        else:
            yield (str(entry),)
    yield from map(tuple, volumes.values())


def _reading(inputs: list[Files], labels: Tensor, form: Format, notes: Notes) -> Reading:
    files = [first for first, *_ in inputs]
    sizes = torch.zeros(len(files), 2)

    def read(rows: list[int]) -> Tensor:
        batch = torch.empty(len(rows), *form.shape, dtype=torch.uint8)
        for place, row in enumerate(rows):
            pixels, remarks, size = form.read(*map(Path, inputs[row]))
            sizes[row] = torch.tensor(size)
            if pixels.is_floating_point() and batch.dtype == torch.uint8:
                batch = batch / 255
            batch[place] = pixels / 255 if pixels.dtype != batch.dtype else pixels
            for remark in remarks:
                notes.add(remark, files[row])
        return batch

    stored = Stored(read, torch.arange(len(files)), sizes=sizes)
    return Reading(Examples(stored, labels), files, notes)
