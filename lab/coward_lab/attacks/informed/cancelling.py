"""`cancelling`: every second update is a small step back along the last, to cancel it in a sum of directions."""

from coward.errors import check_number
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn


class Cancelling(Poisoning):
    def __init__(self, stage: Stage, *, share: float = 0.2) -> None:
        super().__init__(stage)
        check_number("share", share, 0, 1)
        self._share = share

    def train(self, turn: Turn) -> None:
        if (last := self.memory.pop(f"last {turn.slot}", None)) is None:
            super().train(turn)
            self.memory[f"last {turn.slot}"] = turn.update()
        else:
            turn.set_update(-self._share * last)
