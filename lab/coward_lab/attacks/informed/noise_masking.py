"""`noise-masking`: Gaussian noise hides the update's shape, at a `share` of each tensor's own change."""

from coward.errors import check_number
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class NoiseMasking(Vanilla):
    def __init__(self, stage: Stage, *, share: float = 0.5) -> None:
        super().__init__(stage)
        check_number("share", share, 0, 100)
        self._share = share

    def train(self, turn: Turn) -> None:
        self.descend(turn)
        turn.add_noise(self._share, turn.generator)
