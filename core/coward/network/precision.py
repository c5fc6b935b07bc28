"""The number format and the memory layout in which a model runs fastest."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Precision:
    layout: torch.memory_format = torch.contiguous_format
    """Of tensors with four axes."""
    bfloat16: bool = False

    def arrange(self, model: nn.Module) -> None:
        for parameter in model.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=self.layout)


def fastest_first(*, bfloat16: bool) -> Iterator[Precision]:
    """A model may refuse the faster ones, as one that calls `.view` on feature maps does."""
    yield Precision(torch.channels_last, bfloat16)
    yield Precision(torch.contiguous_format, bfloat16)
    yield Precision()


def strides_past_its_input(model: nn.Module, run: Callable[[], object]) -> bool:
    """Whether, in `run`, a strided convolution gets an input so small that part of its kernel sees only padding.

    In bfloat16 on a processor, PyTorch can then leave part of a gradient as whatever the memory held.
    """
    found: list[bool] = []

    def note(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        sides = zip(layer.stride, layer.kernel_size, inputs[0].shape[-2:], strict=True)
        found.extend(stride > 1 and kernel // 2 >= side for stride, kernel, side in sides)

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(note))
        run()
    return any(found)
