"""A working copy of the user's model, whatever has been done to its layers."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from coward.errors import InputError
from coward.states import unwrap


def working_copy(model: nn.Module, *, share_frozen: bool) -> nn.Module:
    """With `share_frozen`, frozen parameters use the original's memory, so they may be replaced and never written."""
    plain = unwrap(model)
    if isinstance(plain, torch.jit.ScriptModule):
        raise InputError("a TorchScript model cannot be copied for training; give the module that it was made from")
    made: dict[int, Any] = {}
    for layer in plain.modules():  # pruning and weight_norm leave computed tensors on a layer, which deepcopy refuses
        computed = (item for item in vars(layer).values() if isinstance(item, Tensor) and not item.is_leaf)
        made |= {id(tensor): tensor.detach().clone() for tensor in computed}
    for parameter in plain.parameters() if share_frozen else ():
        if type(parameter) is nn.Parameter and not parameter.requires_grad:
            made[id(parameter)] = nn.Parameter(parameter.data, requires_grad=False)
    try:
        copied = copy.deepcopy(plain, made)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"the model cannot be copied: {str(error).splitlines()[0]}") from error
    if not all(parameter.is_leaf for parameter in copied.parameters()):
        raise InputError("a TorchScript layer cannot be copied for training; give the module that it was made from")
    return copied
