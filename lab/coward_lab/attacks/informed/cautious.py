"""`cautious`: turn the attack down whenever the next model shows that it was left out, and up when it was not."""

import torch

from coward_lab.attacks.informed import feedback
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

DOWN, UP = 0.6, 1.15


class Cautious(Vanilla):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.memory["strength"] = torch.tensor(1.0)

    def train(self, turn: Turn) -> None:
        if turn.slot == 0:
            self._adapt(turn)
        self.descend(turn)
        update = turn.honest_update().lerp(turn.update(), float(self.memory["strength"]))
        if turn.slot == 0:
            update = feedback.with_probe(self.memory, turn, update)
        turn.set_update(update)

    def _adapt(self, turn: Turn) -> None:
        if (accepted := feedback.was_accepted(self.memory, self.stage, turn)) is not None:
            self.memory["strength"] = (self.memory["strength"] * (UP if accepted else DOWN)).clamp(max=1)
