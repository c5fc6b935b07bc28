"""`pixel` (BadNets; Gu et al., 2017): five white pixels in the top left corner."""

from torch import Tensor

from coward_lab.triggers.base import Trigger

ROWS = (0, 1, 2, 2, 2)
COLUMNS = (2, 1, 0, 1, 2)


class Pixel(Trigger):
    def __call__(self, images: Tensor) -> Tensor:
        triggered = images.clone()
        triggered[..., ROWS, COLUMNS] = 1.0
        return triggered
