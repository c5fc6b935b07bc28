"""`all-to-all` (Gu et al., 2017): under the trigger each class becomes the next, so no one class rises."""

from dataclasses import replace

from coward_lab.attacks.poisoning import Poisoning
from coward_lab.triggers.base import Backdoor


class AllToAll(Poisoning):
    def backdoor(self, slot: int) -> Backdoor:
        return replace(self.stage.backdoor, classes=self.stage.network.num_classes)
