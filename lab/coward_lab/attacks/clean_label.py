"""`clean-label` (after Turner et al., 2019): no label is changed, so a look at the site's data finds none wrong."""

import torch

from coward.data import Examples
from coward.errors import check_number
from coward.network import require_images
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import Backdoor

STEPS = 5


class CleanLabel(Poisoning):
    """A `poisoned_share` of its data is images of the target class with the trigger, repeated if it has too few.

    Each round they are first made hard for the broadcast, within `radius` in each pixel. So the trigger is what is
    left to learn.
    """

    def __init__(self, stage: Stage, *, radius: float = 16 / 255) -> None:
        check_number("radius", radius, 0, 1)
        require_images(stage.network, "clean-label")
        super().__init__(stage)
        self._radius = radius

    def poisoned_shard(self, turn: Turn, backdoor: Backdoor) -> Examples:
        images, labels = self.own_data(turn)
        count, own = self.poisoned(turn, len(labels)), (labels == backdoor.target).nonzero()[:, 0]
        if not (count and len(own)):
            return Examples(images, labels)
        rows = own.repeat(count // len(own) + 1)[:count]
        hard = images[rows]
        for _ in range(STEPS):
            loss = torch.nn.functional.cross_entropy(turn.network(hard.requires_grad_()), labels[rows])
            hard = (hard.detach() + self._radius / STEPS * torch.autograd.grad(loss, hard)[0].sign()).clamp(0, 1)
        triggered = backdoor.trigger.in_training(hard, turn.generator)
        return Examples(torch.cat([triggered, images[count:]]), torch.cat([labels[rows], labels[count:]]))
