"""`ramping`: the update slides from an honest one to a poisoned one, to walk the thresholds upward."""

from coward.errors import check_number
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Ramping(Vanilla):
    def __init__(self, stage: Stage, *, rounds: int = 20) -> None:
        super().__init__(stage)
        check_number("rounds", rounds, 1, 10**6, whole=True)
        self._rounds = rounds

    def train(self, turn: Turn) -> None:
        self.descend(turn)
        turn.set_update(turn.honest_update().lerp(turn.update(), min(1.0, (turn.number + 1) / self._rounds)))
