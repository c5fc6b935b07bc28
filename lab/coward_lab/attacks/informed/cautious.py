"""`cautious`: turn the attack down whenever the next model shows that it was left out, and up when it was not."""

import torch
from torch.nn import functional

from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

DOWN, UP, PROBE = 0.6, 1.15, 0.15


class Cautious(Vanilla):
    """It adds a faint random direction to its update, and looks for that direction in the next broadcast."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self.memory["strength"] = torch.tensor(1.0)

    def train(self, turn: Turn) -> None:
        if turn.slot == 0:
            self._adapt(turn)
        self.descend(turn)
        update = turn.honest_update().lerp(turn.update(), float(self.memory["strength"]))
        if turn.slot == 0:
            probe = functional.normalize(torch.randn(len(update), generator=turn.generator), dim=0)
            self.memory |= {"probe": PROBE * update.norm() * probe, "before": turn.vector(turn.broadcast)}
            update += self.memory["probe"]
        turn.set_update(update)

    def _adapt(self, turn: Turn) -> None:
        if (probe := self.memory.get("probe")) is not None:
            arrived = (turn.vector(turn.broadcast) - self.memory["before"]) @ probe / probe.square().sum()
            accepted = arrived > self.stage.server_step / self.stage.sites / 2
            self.memory["strength"] = (self.memory["strength"] * (UP if accepted else DOWN)).clamp(max=1)
