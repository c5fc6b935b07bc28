"""Residual networks for small images (He et al., 2016): a 3 x 3 stem, no max-pool, basic blocks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, 3, stride)
        self.second = _convolution(outputs, outputs, 3)
        self.shortcut = nn.Identity() if inputs == outputs and stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(features))) + self.shortcut(features))


class ResNet(nn.Module):
    """Takes images in [0, 1]. It normalises them itself, so a site's own loop cannot do so differently."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        *,
        widths: Sequence[int],
        depth: int,
        num_classes: int,
        mean: Sequence[float],
        std: Sequence[float],
        stem_stride: int = 1,
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)
        self.stem = _convolution(len(mean), widths[0], 3, stem_stride)
        sizes = [width for width in widths for _ in range(depth)]
        steps = zip([widths[0], *sizes], sizes, strict=False)
        self.blocks = nn.Sequential(
            *(Block(inputs, outputs, 1 if inputs == outputs else 2) for inputs, outputs in steps)
        )
        self.classifier = nn.Linear(widths[-1], num_classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.blocks(torch.relu(self.stem((images - self.mean) / self.std)))
        logits: Tensor = self.classifier(features.mean(dim=(2, 3)))
        return logits
