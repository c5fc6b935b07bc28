"""A privacy budget, and how much noise keeps each round within it.

The server chooses each round's recipe after it has seen the earlier updates. Renyi divergences of one order that was
fixed beforehand add up even so (Feldman and Zrnic, 2021), and so the budget is kept at one order.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from opacus.accountants import RDPAccountant
from opacus.accountants.analysis import rdp

from coward.errors import InputError, check_number

DEFAULT_DELTA = 1e-5
ORDERS = tuple(RDPAccountant.DEFAULT_ALPHAS)
LEAST_NOISE = 0.3
SPENT_BELOW = 1e-3
"""The share of the budget that must be left. With less, an update would be noise alone."""


class Spending(NamedTuple):
    """Steps of the sampled Gaussian mechanism, as in the history of Opacus's accountant."""

    noise: float
    rate: float
    steps: int


@dataclass(frozen=True)
class Budget:
    epsilon: float
    delta: float = DEFAULT_DELTA

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, 0, 1000)
        check_number("delta", self.delta, 1e-15, 0.1)
        if self.whole <= 0:
            raise InputError(f"an epsilon of {self.epsilon:g} is too small to account for at a delta of {self.delta:g}")

    @cached_property
    def order(self) -> float:
        """The one that lets the plain Gaussian mechanism have the least noise."""
        return float(max(ORDERS, key=lambda order: self._allowed(order) / order))

    @property
    def whole(self) -> float:
        return self._allowed(self.order)

    def left(self, history: Sequence[Spending]) -> float:
        return self.whole - sum(item.steps * _divergence(item.noise, item.rate, self.order) for item in history)

    def spent(self, history: Sequence[Spending]) -> float:
        """The epsilon, as Opacus's accountant gives it."""
        if not history:
            return 0.0
        total = sum(item.steps * _divergences(item.noise, item.rate) for item in history)
        with warnings.catch_warnings(action="ignore"):  # that another order might give a lower figure
            return float(rdp.get_privacy_spent(orders=ORDERS, rdp=total, delta=self.delta)[0])

    def plan(self, history: Sequence[Spending], share: float, rate: float, steps: int) -> Spending | None:
        """With the least noise at which these steps take no more than this `share` of what is left, if any is."""
        left = self.left(history)
        if left < SPENT_BELOW * self.whole:
            return None
        allowed = min(share, 1) * left / steps
        low, high = LEAST_NOISE, max(LEAST_NOISE, 1.001 * math.sqrt(self.order / (2 * allowed)))  # as if all were drawn
        while high > 1.0002 * low:
            middle = math.sqrt(low * high)
            low, high = (low, middle) if _divergence(middle, rate, self.order) <= allowed else (middle, high)
        return Spending(high, rate, steps)

    def _allowed(self, order: float) -> float:
        """The divergence that converts to `epsilon` (Balle et al., 2020, theorem 21), less a margin for rounding."""
        return self.epsilon - 1e-9 + (math.log(self.delta) + math.log(order)) / (order - 1) - math.log1p(-1 / order)


@lru_cache(4096)
def _divergence(noise: float, rate: float, order: float) -> float:
    return float(rdp.compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=[order])[0])


@lru_cache(4096)
def _divergences(noise: float, rate: float) -> NDArray[Any]:
    return np.asarray(rdp.compute_rdp(q=rate, noise_multiplier=noise, steps=1, orders=ORDERS))
