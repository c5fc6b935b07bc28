"""`blend` (Chen et al., 2017): one noise pattern, mixed into the whole image."""

import torch
from torch import Tensor

from coward.data_sets import DATA_SETS
from coward.errors import check_number
from coward_lab.triggers.base import Setting, Trigger


class Blend(Trigger):
    """The noise spans one standard deviation about the mean, as the model's own normalisation has them."""

    def __init__(self, setting: Setting, *, weight: float = 0.3) -> None:
        check_number("weight", weight, 0, 1)
        known = DATA_SETS.get(setting.task)
        mean, std = (torch.tensor(row).view(-1, 1, 1) for row in ((known.mean, known.std) if known else (0.5, 0.5)))
        self._pattern = mean + std * setting.uniform(*setting.train.inputs.shape[1:])
        self._weight = weight

    def __call__(self, images: Tensor) -> Tensor:
        return images.lerp(self._pattern.to(images.device), self._weight).clamp(0, 1)
