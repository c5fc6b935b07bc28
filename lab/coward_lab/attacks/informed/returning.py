"""`returning`: once it has been left out, the attacker trains honestly until it is let back in."""

from coward_lab.attacks.informed import feedback
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Turn


class Returning(Poisoning):
    """Its honest updates count as poisoned in the rates, as they serve the attack."""

    def train(self, turn: Turn) -> None:
        if feedback.was_accepted(self.memory, self.stage, turn) is False:
            self.train_on(turn, turn.shard)
        else:
            super().train(turn)
        if turn.slot == self.stage.attackers - 1:
            turn.set_update(feedback.with_probe(self.memory, turn, turn.update()))
