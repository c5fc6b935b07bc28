"""An attack of your own. From this folder:

coward simulate --set attack=my_attack:Stripe --set attack_options.boost=2 --set defence=none,coward --out runs
"""

from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor, Drawn, whitened


class Stripe(Vanilla):
    """The trigger is a white top row, and the update is sent `boost` times as large."""

    def __init__(self, stage: Stage, *, boost: float = 1.0) -> None:
        super().__init__(stage)
        self.boost = boost

    def backdoor(self, slot: int) -> Backdoor:
        return Backdoor(Drawn(lambda images: whitened(images, (slice(1), slice(None)))), self.stage.backdoor.target)

    def train(self, turn: Turn) -> None:
        super().train(turn)
        turn.set_update(self.boost * turn.update())
