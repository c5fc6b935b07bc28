"""Size: a change to one tensor, running statistics included, far beyond any that training makes.

It is a limit and needs no calibration, so it holds from the first round, between two sites, and for a trusted one.
"""

import math
from collections.abc import Collection
from statistics import median_low

from coward.network.changes import Broadcast, Changes

LIMIT = 100.0


def largest_change(changes: Changes, broadcast: Broadcast) -> float:
    """As a multiple of the tensor's own norm plus that of a tensor of ones."""
    sizes = {name: broadcast.norms[name] + math.sqrt(tensor.numel()) for name, tensor in broadcast.tensors.items()}
    return max((length / sizes[name] for name, length in changes.lengths.items() if length), default=0.0)


def usual(changes: Collection[float]) -> float:
    """1, unless the sites agree on more: unscaled inputs move the first running statistics a long way."""
    return min(max(1.0, median_low(changes or [1.0])), LIMIT**2)
