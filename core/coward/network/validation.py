"""Finding out before the first round whether a model can be trained."""

import torch

from coward.errors import InputError
from coward.network import Network


def check_trainable(network: Network) -> None:
    """One step's gradients, in training mode, where a model may return more or change its buffers. No weight moves."""
    if not network.schema.parameters:
        raise InputError("the model has no trainable parameter")
    before = network.shared() | {
        name: item.clone() for name, item in network.model.named_buffers() if name in network.schema.base
    }
    try:
        with network.training(), torch.enable_grad(), torch.random.fork_rng(devices=[]):
            network(network.kind.example()).sum().backward()
    except (RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"the model cannot be trained: {str(error).partition(chr(10))[0]}") from error
    network.model.zero_grad()
    network.load(before)
