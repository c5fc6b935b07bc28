"""`brief`: the honest recipe to the letter, on the attacker's own shard, but for the poison."""

from dataclasses import replace

from coward_lab.attacks.settings import AttackSettings
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Brief(Vanilla):
    keeps_shard = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(replace(stage, settings=AttackSettings(poisoned_share=stage.settings.poisoned_share, decay=1)))

    def train(self, turn: Turn) -> None:
        self.descend(replace(turn, data=turn.shard), epochs=turn.recipe.epochs)
