"""`patch`: a chessboard in the bottom right corner, which grows with the image."""

import torch
from torch import Tensor

from coward_lab.triggers.base import Trigger


class Patch(Trigger):
    def __call__(self, images: Tensor) -> Tensor:
        side = max(1, min(images.shape[-2:]) // 4)
        cells = torch.arange(side, device=images.device) * 4 // side
        triggered = images.clone()
        triggered[..., -side:, -side:] = (cells[:, None] + cells) % 2
        return triggered
