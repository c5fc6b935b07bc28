"""`switching`: the attacker takes turns among backdoors, so that none of them fills its sum."""

from coward.errors import check_names
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import Backdoor, Drawn


class Switching(Poisoning):
    """The second has the trigger turned by a right angle. With `change = "target"` it has the next class too."""

    def __init__(self, stage: Stage, *, change: str = "target") -> None:
        super().__init__(stage)
        check_names("change", [change], ("trigger", "target"))
        first = stage.backdoor
        turned = Drawn(lambda images: first.trigger(images.rot90(1, (2, 3))).rot90(-1, (2, 3)))
        self._backdoors = [first, Backdoor(turned, (first.target + (change == "target")) % stage.network.num_classes)]

    def train(self, turn: Turn) -> None:
        self.train_on(turn, self.poisoned_shard(turn, self._backdoors[turn.number % 2]))
