"""`pgd` (Sun et al., 2019): after every step, the update is projected into a ball."""

import torch

from coward.errors import check_number
from coward.watermark.planting import distance_from
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Pgd(Vanilla):
    def __init__(self, stage: Stage, *, radius: float = 2.0) -> None:
        super().__init__(stage)
        check_number("radius", radius, 1e-9, 1e9)
        self._radius = radius

    def train(self, turn: Turn) -> None:
        self.train_within(turn, self._radius)

    def train_within(self, turn: Turn, radius: float) -> None:
        parameters = turn.network.trainable()
        anchor = [parameter.detach().clone() for parameter in parameters]

        @torch.no_grad()
        def project() -> None:
            pull = (1 - radius / distance_from(parameters, anchor).clamp(min=1e-12)).clamp(min=0)
            for parameter, start in zip(parameters, anchor, strict=True):
                parameter.lerp_(start, pull)

        self.descend(turn, after_step=project)
