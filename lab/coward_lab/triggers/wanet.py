"""`wanet` (Nguyen and Tran, 2021): a fixed, smooth warp."""

from torch import Tensor

from coward.errors import check_number
from coward.watermark.wanet import warp
from coward_lab.triggers.base import Setting, Trigger


class Wanet(Trigger):
    def __init__(self, setting: Setting, *, strength: float = 0.5, cells: int = 4) -> None:
        check_number("strength", strength, 0, 100)
        check_number("cells", cells, 2, 64, whole=True)
        self._control = setting.uniform(2, cells, cells)
        self._strength = strength

    def __call__(self, images: Tensor) -> Tensor:
        return warp(images, self._control, self._strength)


class Warp(Wanet):
    """`warp`: the same by a few pixels, which a small model can learn."""

    def __init__(self, setting: Setting, *, strength: float = 6.0, cells: int = 8) -> None:
        super().__init__(setting, strength=strength, cells=cells)
