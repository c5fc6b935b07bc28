"""`nba` (Nguyen et al., 2024): attackers who do not cooperate, each with its own trigger and target."""

from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor, Drawn, whitened

SHAPES = ((1, 24), (2, 12), (3, 8), (4, 6), (6, 4), (8, 3), (12, 2), (24, 1))


class Nba(Vanilla):
    def backdoor(self, slot: int) -> Backdoor:
        rows, columns = SHAPES[slot % len(SHAPES)]
        target = (self.stage.backdoor.target + slot) % self.stage.network.num_classes
        return Backdoor(Drawn(lambda images: whitened(images, (slice(rows), slice(columns)))), target)

    def goals(self) -> list[Backdoor]:
        return [self.backdoor(slot) for slot in range(max(1, self.stage.attackers))]
