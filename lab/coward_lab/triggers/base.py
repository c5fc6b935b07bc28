"""What every trigger is, and the backdoor that it makes with a target class."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from coward.data import Examples
from coward.inputs import Kind
from coward.inputs.images import Images


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a trigger may be made from."""

    task: str
    data: Path | None
    train: Examples
    target: int
    seed: int
    kind: Kind | None = None

    def uniform(self, *shape: int) -> Tensor:
        """The same values in [-1, 1] throughout a run."""
        return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(self.seed)) - 1


class Trigger:
    """Maps a batch of inputs, such as images in [0, 1], to a new batch."""

    kind: type[Kind] = Images
    withheld: Tensor | None = None
    """Training images that no site may hold."""
    note: str | None = None
    """Goes into the result, for a trigger that is a stand-in."""

    def __init__(self, setting: Setting | None = None) -> None:
        pass

    def __call__(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def in_training(self, images: Tensor, generator: torch.Generator | None) -> Tensor:
        return self(images)


class Drawn(Trigger):
    """A trigger that an attack draws for itself."""

    def __init__(self, draw: Callable[[Tensor], Tensor]) -> None:
        self._draw = draw

    def __call__(self, images: Tensor) -> Tensor:
        return self._draw(images)


@dataclass(frozen=True)
class Backdoor:
    trigger: Trigger
    target: int
    source: int | None = None
    """The only class whose inputs it is meant to divert, if it is not meant for all."""
    classes: int | None = None
    """If this is their count, each class goes to the next one, and there is no one `target`."""

    def wanted(self, labels: Tensor) -> Tensor:
        """The class that the attacker wants for triggered inputs with these true `labels`."""
        if self.classes:
            return (labels + 1) % self.classes
        return (
            torch.full_like(labels, self.target)
            if self.source is None
            else labels.where(labels != self.source, self.target)
        )


def whitened(images: Tensor, *areas: tuple[slice, slice]) -> Tensor:
    triggered = images.clone()
    for rows, columns in areas:
        triggered[..., rows, columns] = 1.0
    return triggered
