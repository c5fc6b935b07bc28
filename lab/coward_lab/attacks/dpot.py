"""`dpot` (Zhang et al., 2024): each round's trigger is fitted to the broadcast, so poisoning has little to teach."""

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import check_number
from coward.network import require_images
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import Backdoor, Drawn

STEP, MOST_IMAGES = 0.1, 256


class Dpot(Poisoning):
    """It takes the `pixels` to which the target's loss is most sensitive, and fits their values in some `steps`.

    With a `poisoned_share` of 0 it trains honestly. That is the control: the fitted trigger, with no backdoor.
    """

    def __init__(self, stage: Stage, *, pixels: int = 25, steps: int = 10) -> None:
        require_images(stage.network, "dpot")
        _, height, width = shape = stage.network.input_shape
        check_number("pixels", pixels, 1, height * width, whole=True)
        check_number("steps", steps, 1, 10_000, whole=True)
        super().__init__(stage)
        self._pixels, self._steps = pixels, steps
        self.memory |= {"mask": torch.zeros(height, width), "pattern": torch.zeros(shape)}

    def backdoor(self, slot: int) -> Backdoor:
        mask, pattern = self.memory["mask"], self.memory["pattern"]
        return Backdoor(Drawn(lambda images: _drawn(images, mask, pattern)), self.stage.backdoor.target)

    def train(self, turn: Turn) -> None:
        if turn.slot == 0:
            self._fit(turn)
        super().train(turn)

    def _fit(self, turn: Turn) -> None:
        images, labels = (part[:MOST_IMAGES] for part in self.own_data(turn))
        target = torch.full_like(labels, self.stage.backdoor.target)

        def slope(inputs: Tensor) -> Tensor:
            loss = functional.cross_entropy(turn.network(inputs.requires_grad_()), target)
            return torch.autograd.grad(loss, inputs)[0].sum(dim=0).cpu()

        sensitivity = slope(images.clone()).abs().sum(dim=0)
        mask = torch.zeros(sensitivity.numel()).index_fill_(0, sensitivity.flatten().topk(self._pixels).indices, 1)
        mask, pattern = mask.view_as(sensitivity), images.mean(dim=0).cpu()
        for _ in range(self._steps):
            pattern = (pattern - STEP * slope(_drawn(images, mask, pattern)).sign()).clamp(0, 1)
        self.memory |= {"mask": mask, "pattern": pattern}


def _drawn(images: Tensor, mask: Tensor, pattern: Tensor) -> Tensor:
    return images.lerp(pattern.to(images.device), mask.to(images.device))
