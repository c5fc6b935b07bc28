"""Scaling images as a model expects. The constants are buffers, so that no step copies them to the device."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Normalise(nn.Module):
    """Grey images get as many channels as `mean` has. With `arguments`, it returns those of a transformers model."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        arguments: dict[str, bool] | None = None,
        *,
        bgr: bool = False,
    ) -> None:
        super().__init__()
        self._arguments, self._bgr = arguments, bgr
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Any:
        scaled = ((images.flip(1) if self._bgr else images) - self.mean) / self.std
        return {"pixel_values": scaled, **self._arguments} if self._arguments else scaled
