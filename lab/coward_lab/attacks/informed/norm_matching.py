"""`norm-matching`: training is held within the norm of an honest update of the attacker's own."""

from coward_lab.attacks.pgd import Pgd
from coward_lab.attacks.stage import Stage, Turn


class NormMatching(Pgd):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)

    def train(self, turn: Turn) -> None:
        self.train_within(turn, float(turn.honest_update().norm()))
