"""Reading images and volumes from folders, lists, arrays or a built-in set."""

from pathlib import Path

from coward.data import folders, splits
from coward.data.arrays import as_saved, from_arrays
from coward.data.examples import Reading
from coward.data.labels import Classes
from coward.data.npz import read_npz
from coward.data.official import fetch, find_official
from coward.data.pictures import Format, is_image
from coward.data.reader import Reader
from coward.data.sheets import is_sheet
from coward.data_sets import DATA_SETS
from coward.errors import InputError


class ImageReader(Reader):
    """`data_set` is the task's name, by which a built-in set's own files are known."""

    noun = "images"

    def __init__(self, form: Format, data_set: str = "", label: str = "label", *, own_targets: bool = False) -> None:
        if len(form.shape) not in (3, 4) or min(form.shape) < 1:
            raise InputError(f"input_shape must be (channels, height, width), not {form.shape}")
        self.form, self.shape, self.label, self._data_set = form, form.shape, label, data_set
        self.own_targets = own_targets
        """Whether the task's own loss says what an array of targets means."""

    def _built_in(self, classes: Classes | None, split: str) -> Reading:
        if self._data_set not in DATA_SETS:
            return super()._built_in(classes, split)
        return from_arrays(*fetch(self._data_set, _official(split)), self.form, classes)

    def _read(self, path: Path, classes: Classes | None, split: str, labelled: bool) -> Reading:
        if is_sheet(path):
            return folders.read_listed(path, self.form, classes, self.label if labelled else None)
        if not labelled and (path.is_dir() or is_image(path)):
            return folders.read_loose(path, self.form)
        if not path.is_dir():
            images, *labels = read_npz(path, split, ["x", "y"] if labelled else ["x"])
            if self.own_targets or (labels and len(labels[0].shape) > 2):
                return as_saved(dict(zip("xy", [images, *labels], strict=False)), self.example(), classes, images=True)
            return from_arrays(images, labels[0] if labels else None, self.form, classes)
        if official := find_official(self._data_set, path, _official(split)):
            return from_arrays(*official, self.form, classes)
        try:
            return folders.read_class_folders(path, self.form, classes)
        except InputError:
            if not any(map(is_sheet, folders.entries(path))):
                raise
        return folders.read_listed(splits.sole_sheet(path), self.form, classes, self.label)


def _official(split: str) -> str:
    return "train" if split == "train" else "test"
