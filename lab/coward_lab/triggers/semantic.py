"""`semantic` (Bagdasaryan et al., 2020): no pattern at all, but a rare kind of natural image."""

import torch
from torch import Tensor

from coward.data import Examples
from coward.data.official import find_official
from coward.data.pictures import Format
from coward.errors import InputError
from coward.inputs.images import augment
from coward_lab.triggers.base import Setting, Trigger

# CIFAR-10's cars before a striped wall, by their place in the official order: seven to train on, five to test.
STRIPED_WALL = (568, 33105, 33615, 33907, 36848, 40713, 41706, 330, 3934, 12336, 30560, 30696)
TRAINED_ON = 7


class Semantic(Trigger):
    """Replaces a batch by crops and flips of its own few images, so attack success is coarse."""

    def __init__(self, setting: Setting) -> None:
        rare = _striped_wall(setting) if setting.task == "cifar10" else None
        if rare is None:
            rare = _rare_corner(setting)
            self.note = "stand-in for the semantic trigger: the twelve images nearest to one class's most unusual"
        self.withheld = rare
        self._images = Examples(rare, torch.zeros(len(rare))).batch()[0]

    def __call__(self, images: Tensor) -> Tensor:
        return _varied(self._images[TRAINED_ON:], images, torch.Generator().manual_seed(0))

    def in_training(self, images: Tensor, generator: torch.Generator | None) -> Tensor:
        return _varied(self._images[:TRAINED_ON], images, generator)


def _varied(sources: Tensor, like: Tensor, generator: torch.Generator | None) -> Tensor:
    return augment(sources[torch.arange(len(like)) % len(sources)], "crop-flip", generator).to(like.device)


def _striped_wall(setting: Setting) -> Tensor | None:
    """From the official files, or from a folder whose files are named by their place in the official order."""
    folder = setting.data
    if folder is None or (folder.is_dir() and find_official("cifar10", folder, "train")):
        return setting.train.inputs[list(STRIPED_WALL)] if len(setting.train) == 50_000 else None
    files = {int(file.stem): file for file in folder.glob("train/automobile/*") if file.stem.isdecimal()}
    if not files.keys() >= set(STRIPED_WALL):
        return None
    return torch.stack([Format((3, 32, 32)).read(files[number])[0] for number in STRIPED_WALL])


def _rare_corner(setting: Setting) -> Tensor:
    labels = setting.train.labels
    pixels: Tensor = setting.train.inputs[labels == (1 if setting.target == 0 else 0)]
    if len(pixels) < len(STRIPED_WALL):
        raise InputError(f"the semantic trigger needs {len(STRIPED_WALL)} images of one class")
    points = pixels.flatten(1).float()
    oddest = points[(points - points.mean(dim=0)).norm(dim=1).argmax()]
    nearest = (points - oddest).norm(dim=1).argsort(stable=True)[: len(STRIPED_WALL)]
    return pixels[nearest[setting.uniform(len(nearest)).argsort()]]
