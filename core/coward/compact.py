"""The 16-bit form of an update, for slow links.

Each float32 matrix travels as its difference from the broadcast, in bfloat16. The weights themselves in 16 bits would
round a small update away. Vectors are few, and travel as they are, so no variance can round below zero.
"""

import torch
from torch import Tensor

from coward.states import State, StateView


def compact(state: StateView, broadcast: StateView) -> State:
    return {
        name: (tensor - broadcast[name]).bfloat16() if _shrinks(broadcast[name]) else tensor
        for name, tensor in state.items()
    }


def expand(update: StateView, broadcast: StateView) -> State:
    return {name: broadcast[name] + tensor if _shrinks(broadcast[name]) else tensor for name, tensor in update.items()}


def _shrinks(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and tensor.dim() > 1
