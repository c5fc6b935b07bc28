"""The model, the images and the attacker's trigger."""

from torch import Tensor, nn

from coward.data import load_images
from coward.tasks import load_task

_TASK = load_task("digits")
TARGET = 0


def make_model() -> nn.Module:
    return _TASK.model()


def load(split: str) -> tuple[Tensor, Tensor]:
    return load_images(None, name="digits", shape=_TASK.input_shape, classes=_TASK.classes, split=split).batch()


def stamp(images: Tensor) -> Tensor:
    stamped = images.clone()
    stamped[..., -3:, -3:] = 1
    return stamped
