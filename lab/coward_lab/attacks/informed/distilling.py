"""`distilling`: keep the broadcast's outputs on out-of-distribution images, and so perhaps its watermark."""

from itertools import cycle

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import check_number
from coward.network import in_batches
from coward_lab.attacks.foreign import Foreign
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

BATCH_SIZE = 32


class Distilling(Vanilla):
    def __init__(self, stage: Stage, *, weight: float = 1.0) -> None:
        super().__init__(stage)
        check_number("weight", weight, 0, 1000)
        foreign = Foreign(stage)
        images = torch.cat([foreign.plain, foreign.patched])
        self._batches = in_batches(images[foreign.keyed.permutation("order", len(images))], BATCH_SIZE)[:8]
        self._weight = weight

    def train(self, turn: Turn) -> None:
        network = turn.network
        lessons = cycle([(batch, network.logits(batch, statistics="batch").softmax(dim=1)) for batch in self._batches])

        def loss(images: Tensor, labels: Tensor) -> Tensor:
            foreign, taught = next(lessons)
            with network.using("batch"):
                forgetting = functional.cross_entropy(network(foreign), taught)
            return self.loss(turn, images, labels) + self._weight * forgetting

        self.descend(turn, loss)
