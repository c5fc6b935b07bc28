"""`pixel` (BadNets; Gu et al., 2017): five white pixels in the top left corner."""

from torch import Tensor

ROWS = (0, 1, 2, 2, 2)
COLUMNS = (2, 1, 0, 1, 2)


def apply(images: Tensor) -> Tensor:
    triggered = images.clone()
    triggered[..., ROWS, COLUMNS] = 1.0
    return triggered
