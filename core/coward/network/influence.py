"""How each layer's outputs bear on the classes."""

from collections.abc import Collection
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from coward.network import Network
from coward.states import State

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


def influences(network: Network, weights: Collection[str], inputs: Tensor) -> State:
    """For the layer of each of `weights`, a row for each class: its centred logit's gradient, for a shift of outputs.

    Only linear layers and convolutions that the model calls as modules have one.
    """
    shifts: State = {}

    def shifted(name: str, layer: nn.Module, given: object, output: Tensor) -> Tensor:
        shape = (len(layer.weight), *[1] * (layer.weight.dim() - 2))  # type: ignore[arg-type, operator]
        shift = shifts.setdefault(name, torch.zeros(shape, device=network.device, requires_grad=True))
        return output + shift.to(output.dtype)

    layers = dict(network.model.named_modules())
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        for name in weights:
            if isinstance(layer := layers.get(name.removesuffix(".weight")), (nn.Linear, *_CONVOLUTIONS)):
                stack.enter_context(layer.register_forward_hook(partial(shifted, name)))
        logits = network(inputs).mean(dim=0)
        if not shifts:
            return {}
        by_class = [
            torch.autograd.grad(logit, list(shifts.values()), retain_graph=True, materialize_grads=True)
            for logit in logits - logits.mean()
        ]
    return {name: torch.stack(rows).flatten(1) for name, *rows in zip(shifts, *by_class, strict=True)}
