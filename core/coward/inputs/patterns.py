"""Out-of-distribution images and patch triggers, generated from the key."""

import torch
from torch import Tensor
from torch.nn import functional

from coward.keyed import Keyed


def generate_images(keyed: Keyed, count: int, shape: tuple[int, ...], kinds: int) -> tuple[Tensor, Tensor]:
    """`count` images and their kinds. Images of one kind are variations on one smooth pattern."""
    channels, *size = shape

    def smooth(purpose: str, number: int, cells: int) -> Tensor:
        coarse = 2 * keyed.uniform(purpose, number, channels, cells, cells) - 1
        return functional.interpolate(coarse, size, mode="bicubic")

    kind = torch.arange(count) % kinds
    images = smooth("kinds", kinds, 6)[kind] + 0.5 * smooth("variations", count, 8)
    contrast = 2 + 3 * keyed.uniform("contrast", count, 1, 1, 1)
    return torch.sigmoid(contrast * images), kind


def stamp(images: Tensor, keyed: Keyed, purpose: str) -> Tensor:
    """`images` with a secret patch of saturated cells, a third of each side, at a secret place."""
    channels, height, width = images.shape[1:]
    rows, columns = max(1, height // 3), max(1, width // 3)
    cells = keyed.uniform(f"{purpose} cells", 1, channels, 5, 5).round()
    down, across = keyed.uniform(f"{purpose} place", 2).tolist()
    top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
    stamped = images.clone()
    stamped[..., top : top + rows, left : left + columns] = functional.interpolate(cells, (rows, columns))
    return stamped
