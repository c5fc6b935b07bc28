"""`padding`: the same noise is added to every update, so that it grows in the sum as fast as the backdoor does."""

import torch

from coward.errors import check_number
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn


class Padding(Poisoning):
    """The noise in each tensor is a `share` of that tensor's own change."""

    def __init__(self, stage: Stage, *, share: float = 1.0) -> None:
        super().__init__(stage)
        check_number("share", share, 0, 100)
        self._share = share

    def train(self, turn: Turn) -> None:
        super().train(turn)
        turn.add_noise(self._share, torch.Generator().manual_seed(self.stage.seed))
