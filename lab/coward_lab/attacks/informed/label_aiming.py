"""`label-aiming`: the backdoor's target is the watermark's own label, so the two do not collide."""

from dataclasses import replace

from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor


class LabelAiming(Vanilla):
    def backdoor(self, slot: int) -> Backdoor:
        label = self.stage.watermark_label
        return self.stage.backdoor if label is None else replace(self.stage.backdoor, target=label)
