"""The 16-bit form of an update, for slow links.

Each float32 matrix travels as its difference from the broadcast, in bfloat16. The weights themselves in 16 bits would
round a small update away. Vectors are few, and travel as they are, so no variance can round below zero.
"""

import torch

from coward.states import State, StateView


def halved(state: StateView) -> frozenset[str]:
    """The tensors that travel in 16 bits."""
    return frozenset(name for name, tensor in state.items() if tensor.dtype == torch.float32 and tensor.dim() > 1)


def compact(state: StateView, broadcast: StateView) -> State:
    return {**state, **{name: (state[name] - broadcast[name]).bfloat16() for name in halved(broadcast)}}


def expand(update: StateView, broadcast: StateView) -> State:
    return {**update, **{name: broadcast[name] + update[name] for name in halved(broadcast)}}
