"""`sine` (Barni et al., 2019): faint upright stripes over the whole image."""

import math

import torch
from torch import Tensor

from coward.errors import check_number
from coward_lab.triggers.base import Setting, Trigger


class Sine(Trigger):
    def __init__(self, setting: Setting, *, amplitude: float = 0.2, stripes: int = 6) -> None:
        check_number("amplitude", amplitude, 0, 1)
        check_number("stripes", stripes, 1, 1000, whole=True)
        self._amplitude, self._stripes = amplitude, stripes

    def __call__(self, images: Tensor) -> Tensor:
        across = torch.arange(images.shape[-1], device=images.device) / images.shape[-1]
        return (images + self._amplitude * torch.sin(2 * math.pi * self._stripes * across)).clamp(0, 1)
