"""The watermark triggers of the paper's Table VI. It shows them only as pictures, so the sizes are our own."""

import torch
from torch import Tensor
from torch.nn import functional

from coward.keyed import Keyed
from coward.watermark.wanet import warp


def mark(images: Tensor, trigger: str, keyed: Keyed, warp_strength: float) -> Tensor:
    """`images` under one of `paper_settings.TRIGGERS`."""
    channels, height, width = images.shape[1:]
    if trigger == "wanet":
        return warp(images, 2 * keyed.uniform("warp", 2, 4, 4) - 1, warp_strength)
    if trigger == "mosaic":
        blocks = functional.adaptive_avg_pool2d(images, (max(1, height // 4), max(1, width // 4)))
        tiled: Tensor = functional.interpolate(blocks, (height, width))
        return tiled
    side = max(1, min(height, width) // 4)
    square = torch.ones(side, side, dtype=torch.bool)
    mask = {"diagonal": square.triu().tril(), "triangle": square.tril()}.get(trigger, square)
    ink = keyed.uniform("noise", channels, side, side) if trigger == "noise" else torch.ones(())
    marked = images.clone()
    marked[..., -side:, -side:] = torch.where(
        mask.to(images.device), ink.to(images.device), images[..., -side:, -side:]
    )
    return marked
