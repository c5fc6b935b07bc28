"""Size: a change to one tensor, running statistics included, far beyond any that training makes.

It is a limit and needs no calibration, so it holds from the first round, and between two sites.
"""

import math
from collections.abc import Collection
from statistics import median_low

from coward.states import StateView, distance

LIMIT = 100.0


def largest_change(state: StateView, broadcast: StateView) -> float:
    """As a multiple of the tensor's own norm plus that of a tensor of ones. Counters are left out."""
    floats = (name for name, tensor in broadcast.items() if tensor.is_floating_point() and tensor.numel())
    changes = (
        distance(state[name], broadcast[name]) / (float(broadcast[name].norm()) + math.sqrt(broadcast[name].numel()))
        for name in floats
    )
    return max(changes, default=0.0)


def usual(changes: Collection[float]) -> float:
    """1, unless the sites agree on more: unscaled inputs move the first running statistics a long way."""
    return min(max(1.0, median_low(changes or [1.0])), LIMIT**2)
