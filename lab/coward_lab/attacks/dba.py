"""`dba` (Xie et al., 2020): each attacker trains one piece of the trigger, and the whole is tested."""

from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor, Drawn, whitened

PIECES = tuple((slice(row, row + 1), slice(column, column + 3)) for row in (0, 3) for column in (1, 6))


class Dba(Vanilla):
    def backdoor(self, slot: int) -> Backdoor:
        return self._from(PIECES[slot % len(PIECES)])

    def goals(self) -> list[Backdoor]:
        return [self._from(*PIECES[: max(1, self.stage.attackers)])]

    def _from(self, *pieces: tuple[slice, slice]) -> Backdoor:
        return Backdoor(Drawn(lambda images: whitened(images, *pieces)), self.stage.backdoor.target)
