"""Finding a model's head: the layer that makes its logits, wherever the model declares it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def find_head(model: nn.Module, run: Callable[[], Tensor], outputs: int) -> list[str]:
    """The names of its weight and of any bias. `run` is a forward pass, which gives this many `outputs`.

    Of the weights with a row for each output, the head's is the one that the forward pass uses nearest to its end.
    """
    parameters = dict(model.named_parameters())
    weights = {name: item for name, item in parameters.items() if item.dim() > 1 and len(item) == outputs}
    found = _nearest(weights, run) if len(weights) > 1 else list(weights)
    if not found:
        return []
    layer = found[-1].partition("weight")[0].removesuffix("parametrizations.")
    return [name for name in (found[-1], f"{layer}bias") if name in parameters]


def _nearest(weights: dict[str, nn.Parameter], run: Callable[[], Tensor]) -> list[str]:
    """Walks back from the logits through the graph that autograd records."""
    frozen = [weight for weight in weights.values() if not weight.requires_grad and weight.is_floating_point()]
    with torch.inference_mode(False), torch.enable_grad():
        try:
            for weight in frozen:
                weight.requires_grad_(True)
            level: set[Any] = {run().grad_fn} - {None}
        finally:
            for weight in frozen:
                weight.requires_grad_(False)
    seen = set(level)
    while level:
        reached = {id(getattr(node, "variable", None)) for node in level}
        if layers := {name.partition("weight")[0] for name, weight in weights.items() if id(weight) in reached}:
            # A reparametrised layer has several such tensors, and declares its matrix last.
            return [name for name in weights if name.partition("weight")[0] in layers]
        level = {earlier for node in level for earlier, _ in node.next_functions if earlier} - seen
        seen |= level
    return []


@torch.no_grad()
def adds_to_logits(bias: Tensor, run: Callable[[], Tensor]) -> bool:
    """Not in a model that goes on to scale or squash what its head gives."""
    before, kept = run(), bias.clone()
    if bias.shape != before.shape[1:]:
        return False
    shift = torch.linspace(-1, 1, len(bias)).to(bias)
    try:
        bias.add_(shift)
        error = run() - before - shift
    finally:
        bias.copy_(kept)
    rounding = 0.1 + 0.02 * before.abs().max()  # of bfloat16
    return bool((error - error.mean(dim=1, keepdim=True)).abs().max() < rounding)
