"""`replacement` (Bagdasaryan et al., 2020): scale the update so that the mean becomes the attacker's model."""

from coward.errors import check_number
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Replacement(Vanilla):
    """Running statistics are not scaled, as a variance would turn negative."""

    def __init__(self, stage: Stage, *, scale: float | None = None) -> None:
        super().__init__(stage)
        self._scale = stage.sites / stage.server_step / max(1, stage.attackers) if scale is None else scale
        check_number("scale", self._scale, 0, 1e9)

    def train(self, turn: Turn) -> None:
        self.descend(turn)
        turn.set_update(self._scale * turn.update())
