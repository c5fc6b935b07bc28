"""Images and volumes, as floats in [0, 1]."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from coward.data import folders, splits
from coward.data.arrays import as_saved, from_arrays
from coward.data.examples import Reading, beside
from coward.data.npz import read_npz
from coward.data.official import fetch, find_official
from coward.data.pictures import Format, is_image
from coward.data.sheets import is_sheet
from coward.errors import InputError
from coward.inputs import Kind
from coward.tasks.datasets import DATA_SETS
from coward.watermark import patterns
from coward.watermark.keyed import Keyed


class Images(Kind):
    """`data_set` is the task's name, by which a built-in set's own files are known."""

    noun = "images"

    def __init__(self, form: Format, data_set: str = "", label: str = "label", *, own_targets: bool = False) -> None:
        if len(form.shape) not in (3, 4) or min(form.shape) < 1:
            raise InputError(f"input_shape must be (channels, height, width), not {form.shape}")
        self.form, self.shape, self.label, self._data_set = form, form.shape, label, data_set
        self.own_targets = own_targets
        """Whether the task's own loss says what an array of targets means."""
        self.has_watermark = len(form.shape) == 3

    def keyed_samples(self, keyed: Keyed, count: int, kinds: int) -> tuple[Tensor, Tensor]:
        return patterns.generate_images(keyed, count, self.shape, kinds)

    def stamp(self, inputs: Tensor, keyed: Keyed, purpose: str) -> Tensor:
        return patterns.stamp(inputs, keyed, purpose)

    def augment(self, inputs: Tensor, augmentation: str, generator: torch.Generator | None) -> Tensor:
        return augment(inputs, augmentation, generator) if inputs.dim() == 4 else inputs

    def blank(self, inputs: Tensor) -> list[bool]:
        return (inputs.flatten(2).amax(dim=2) - inputs.flatten(2).amin(dim=2)).amax(dim=1).lt(1e-5).tolist()

    def _built_in(self, classes: Sequence[str] | None, split: str) -> Reading:
        if self._data_set not in DATA_SETS:
            return super()._built_in(classes, split)
        return from_arrays(*fetch(self._data_set, _official(split)), self.form, classes)

    def _read(self, path: Path, classes: Sequence[str] | None, split: str, labelled: bool) -> Reading:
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


def augment(images: Tensor, augmentation: str, generator: torch.Generator | None = None) -> Tensor:
    """A random crop after padding by an eighth of each side, a mirror image half the time, both, or neither."""
    count, _, height, width = images.shape
    if "crop" in augmentation:
        down, across = height // 8, width // 8
        windows = functional.pad(images, (across, across, down, down)).unfold(2, height, 1).unfold(3, width, 1)
        top, left = (torch.randint(2 * margin + 1, (count,), generator=generator) for margin in (down, across))
        images = windows[torch.arange(count, device=images.device), :, beside(images, top), beside(images, left)]
    if "flip" in augmentation:
        mirrored = beside(images, torch.rand(count, 1, 1, 1, generator=generator) < 0.5)
        images = torch.where(mirrored, images.flip(-1), images)
    return images
