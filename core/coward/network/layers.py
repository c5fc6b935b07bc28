"""A model's weights as matrices: a row for each of a layer's outputs, and a column for each input."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn

from coward.errors import unknown
from coward.network import Network
from coward.states import tensors_of, unwrap

BATCH_NORM = "batch-norm"
_FACTORS = (("lora_A", "lora_B"), ("lora_a", "lora_b"), ("lora_down", "lora_up"))
_BLOCK, _NARROWEST = 256, 16
_LEARNED_ABOVE = 1.1  # times the edge for random weights, which they pass by 3% at most


def matrices(network: Network) -> dict[str, tuple[int, int]]:
    """The shapes of the trainable ones."""
    return {
        name: (len(parameter), parameter[0].numel())
        for name, parameter in network.model.named_parameters()
        if parameter.requires_grad and parameter.dim() > 1 and min(len(parameter), parameter[0].numel()) > 1
    }


def has_learned(model: nn.Module) -> bool:
    """Whether most layers have a stronger direction than random weights would, by the law of Marchenko and Pastur."""
    weights = (weight.detach().flatten(1) for weight in model.parameters() if weight.dim() > 1)
    blocks = [weight[:_BLOCK, :_BLOCK].float().cpu() for weight in weights if min(weight.shape) >= _NARROWEST]
    stronger = sum(
        bool(torch.linalg.matrix_norm(block, 2) > _LEARNED_ABOVE * block.std() * sum(map(math.sqrt, block.shape)))
        for block in blocks
    )
    return 2 * stronger > len(blocks)


def unit(matrix: Tensor) -> Tensor:
    """Scaled by its largest entry first, as the norm of huge or tiny weights would overflow or vanish."""
    largest = matrix.abs().max()
    matrix = matrix / largest.where(largest != 0, 1)
    return matrix / matrix.square().sum().sqrt().clamp(min=1)


def adapters(network: Network) -> dict[str, str]:
    """Each trainable low-rank adapter's first factor, with its second, under the names that LoRA's libraries use."""
    shapes = matrices(network)
    pairs = ((name, name.replace(down, up)) for name in shapes for down, up in _FACTORS if down in name)
    return {down: up for down, up in pairs if up in shapes and shapes[up][1] == shapes[down][0]}


def local_tensors(model: nn.Module, patterns: Sequence[str] | str) -> list[str]:
    """Those of the layers that `patterns` name, such as `fc` or `layer4.*`. `batch-norm` names every such layer."""
    layers, chosen = dict(unwrap(model).named_modules(remove_duplicate=False)), list[str]()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if pattern == BATCH_NORM:
            found = [name for name, layer in layers.items() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
        else:
            found = [name for name in layers if name and fnmatchcase(name, pattern)]
        if not found:
            raise unknown("layer", pattern, filter(None, layers))
        chosen += [f"{name}." for name in found]
    return [name for name in tensors_of(unwrap(model)) if name.startswith(tuple(chosen))] if chosen else []
