"""The training recipe that the server sends with each assignment."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from coward.errors import InputError, check_number, unknown

CHOICES = {
    "optimiser": ("sgd", "adam", "adamw", "adalayer"),
    "schedule": ("constant", "linear", "cosine"),
    "augmentation": ("none", "crop", "flip", "crop-flip"),
    "class_prior": ("none", "site"),
}
# Lowest and highest value of each number.
RANGES = {
    "epochs": (1, 10_000),
    "batch_size": (1, 1_000_000),
    "rate": (0, 100),
    "momentum": (0, 1),
    "weight_decay": (0, 1),
}
BALANCED = "balanced"
SMALLEST_BATCH = 8  # that `fewest_batches` leads to
FINAL_RATE = 0.1  # a falling schedule ends at this share of `rate`
HEALING_ROUNDS = 4
"""Of training, after a withdrawal. Accuracy dips, as the other sites' updates had been built on the withdrawn ones."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The `[training]` table. `extra` carries whatever a site's own loop wants to be told."""

    epochs: int = 2
    batch_size: int = 64
    fewest_batches: int | None = None
    """In an epoch. A site with few examples takes smaller batches, so that it does not learn less in a round."""
    optimiser: str = "sgd"
    rate: float = 0.03
    schedule: str = "constant"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augmentation: str = "none"
    head_factor: float | None = None
    """The last layer's rate, as a multiple of `rate`."""
    proximal: float | None = None
    """FedProx's mu (Li et al., 2020): a pull towards the round's first weights."""
    class_weights: str | list[float] | None = None
    """A weight for each class, or "balanced": the inverse of each class's share at the site."""
    class_prior: str = "none"
    """With "site", each site adds the log of its own class shares to the logits while it trains and measures."""
    extra: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), choices)
        for name, (lowest, highest) in RANGES.items():
            check_number(name, getattr(self, name), lowest, highest, whole=name in ("epochs", "batch_size"))
        for name in ("head_factor", "proximal"):
            check_number(name, 0 if getattr(self, name) is None else getattr(self, name), 0, 10_000)
        if self.fewest_batches is not None:
            check_number("fewest_batches", self.fewest_batches, 1, 10_000, whole=True)
        if self.class_weights not in (None, BALANCED):
            object.__setattr__(self, "class_weights", _weights(self.class_weights))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Recipe":
        """Reads `round.config`. Keys that a later server adds are passed over."""
        return cls(**{item.name: config[item.name] for item in fields(cls) if item.name in config})

    def batch_size_for(self, examples: int) -> int:
        return min(self.batch_size, max(SMALLEST_BATCH, -(-examples // (self.fewest_batches or 1))))

    def rate_at(self, number: int, rounds: int, healing: int = 0) -> float:
        """The learning rate in round `number` of `rounds`.

        While `healing` more rounds are needed, the schedule runs afresh over those too, and the higher rate holds.
        """
        if healing:
            return max(self.rate_at(number, rounds), self.rate_at(HEALING_ROUNDS + 1 - healing, HEALING_ROUNDS))
        done = min(1.0, (number - 1) / max(1, rounds - 1))
        left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.schedule]
        return self.rate * (1 - (1 - FINAL_RATE) * (1 - left))

    def check_classes(self, count: int) -> None:
        if isinstance(self.class_weights, list) and len(self.class_weights) != count:
            raise InputError(f"class_weights has {len(self.class_weights)} numbers, and there are {count} classes")


def _weights(given: Any) -> list[float]:
    with suppress(TypeError, ValueError):
        weights = [float(item) for item in (given.split(",") if isinstance(given, str) else given)]
        if any(weights) and all(0 <= weight <= 1e6 for weight in weights):
            return weights
    raise InputError(f'class_weights is "{BALANCED}", or a number for each class, such as [1, 4]; not {given!r}')
