"""The WaNet trigger (Nguyen and Tran, 2021): a fixed, smooth warp of less than a pixel."""

import torch
from torch import Tensor
from torch.nn import functional


def warp(images: Tensor, control: Tensor, strength: float) -> Tensor:
    """Warps `images` by the field that `control`, 2 x k x k values in [-1, 1], spans."""
    height, width = images.shape[-2:]
    control = control / control.abs().mean()
    field = functional.interpolate(control[None], (height, width), mode="bicubic", align_corners=True)
    rows, columns = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    shift = strength * field.permute(0, 2, 3, 1) / torch.tensor([width, height])
    grid = (torch.stack([columns, rows], dim=-1) + shift).clamp(-1, 1).to(images.device)
    return functional.grid_sample(images, grid.expand(len(images), -1, -1, -1), align_corners=True)
