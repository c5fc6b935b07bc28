"""Labelled images in memory, and fitting them to a task."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import InputError, unknown

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


@dataclass(frozen=True)
class Images:
    """`pixels` is N x C x H x W, either uint8 or float in [0, 1]."""

    pixels: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: Tensor | slice) -> "Images":
        return Images(self.pixels[indices], self.labels[indices])

    def to(self, device: torch.device) -> "Images":
        return Images(self.pixels.to(device), self.labels.to(device))

    def sample(self, count: int, seed: int) -> "Images":
        """Up to `count` of them, drawn without repeats."""
        return self[torch.randperm(len(self), generator=torch.Generator().manual_seed(seed % 2**63))[:count]]

    def batch(self, indices: Tensor | slice = slice(None), device: str | torch.device = "cpu") -> tuple[Tensor, Tensor]:
        """Float images in [0, 1], and their labels."""
        pixels = self.pixels[indices].to(device)
        return pixels / 255 if pixels.dtype == torch.uint8 else pixels, self.labels[indices].to(device)


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count` equal, disjoint parts of a data set, counting from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"a shard is written I/N with I from 1 to N, such as 3/10, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    @property
    def rows(self) -> slice:
        return slice(self.number - 1, None, self.count)


def fit(pixels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`pixels` with the task's channels and size, in the dtype that they came in."""
    if pixels.shape[1:] == shape:
        return pixels.contiguous()
    channels, *size = shape
    if pixels.shape[1] != channels and not (pixels.shape[1] in (1, 3, 4) and channels in (1, 3)):
        raise InputError(f"the images have {pixels.shape[1]} channels, and the task takes {channels}")
    fitted = torch.empty(len(pixels), *shape, dtype=pixels.dtype)
    for source, target in zip(pixels.split(256), fitted.split(256), strict=True):
        images = source.float()
        if images.shape[1] > channels:
            images = images[:, :3]
        if images.shape[1] > channels:
            images = (images * torch.tensor(_LUMA).view(3, 1, 1)).sum(dim=1, keepdim=True)
        images = functional.interpolate(images, size, mode="bilinear", antialias=True)
        target.copy_(images.round() if pixels.dtype == torch.uint8 else images.clamp(0, 1))
    return fitted


def class_number(name: str, classes: Sequence[str]) -> int:
    """The label for a class as a person spells it: in any case or Unicode form, with any separators, or by number."""
    if name in classes:
        return classes.index(name)
    matches = [number for number, known in enumerate(classes) if _folded(known) == _folded(name)]
    if len(matches) == 1:
        return matches[0]
    if name.isdecimal() and int(name) < len(classes) and not any(known.isdecimal() for known in classes):
        return int(name)
    raise unknown("class", name, classes)


def _folded(name: str) -> str:
    return re.sub(r"[\s_/-]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()
