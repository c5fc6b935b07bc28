"""Randomness that only the key's holder can repeat."""

import hashlib
import hmac
import math

import numpy as np
import torch
from torch import Tensor

from coward.errors import InputError

MIN_KEY_BYTES = 16


class Keyed:
    """Named streams from SHAKE-256. A torch generator would keep just 32 bits of the key, and may change by release."""

    def __init__(self, key: bytes) -> None:
        if not isinstance(key, bytes | bytearray) or len(key) < MIN_KEY_BYTES:
            raise InputError(f"the key must be at least {MIN_KEY_BYTES} bytes; make one with secrets.token_bytes(32)")
        self._key = bytes(key)

    def tag(self, purpose: str) -> bytes:
        return hmac.digest(self._key, purpose.encode(), "sha256")

    def uniform(self, purpose: str, *shape: int) -> Tensor:
        """Values in [0, 1)."""
        words = np.frombuffer(hashlib.shake_256(self.tag(purpose)).digest(4 * math.prod(shape)), dtype="<u4")
        return torch.from_numpy((words >> 8).astype(np.float32)).reshape(shape) / 2**24

    def permutation(self, purpose: str, count: int) -> Tensor:
        return self.uniform(purpose, count).argsort(stable=True)
