"""Random numbers that the server cannot work out. torch's own generator has only 32 bits of seed."""

import secrets
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

Uniform = Callable[[int], Tensor]
"""Gives this many float64 numbers between 0 and 1."""


def secret_uniform(count: int) -> Tensor:
    bits = np.frombuffer(secrets.token_bytes(8 * count), np.uint64) >> np.uint64(12)
    return torch.from_numpy((bits + 0.5) / 2**52)


def normal(uniform: Uniform, shape: torch.Size) -> Tensor:
    found: Tensor = torch.special.ndtri(uniform(shape.numel())).view(shape)
    return found
