"""The training recipe that the server sends with each assignment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from coward.errors import check_number, unknown

CHOICES = {
    "optimiser": ("sgd", "adam", "adamw"),
    "schedule": ("constant", "linear", "cosine"),
    "augmentation": ("none", "crop", "flip", "crop-flip"),
}
# Lowest and highest value of each number.
RANGES = {
    "epochs": (1, 10_000),
    "batch_size": (1, 1_000_000),
    "rate": (0, 100),
    "momentum": (0, 1),
    "weight_decay": (0, 1),
}
FINAL_RATE = 0.1  # a falling schedule ends at this share of `rate`


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The `[training]` table. `extra` carries whatever a site's own loop wants to be told."""

    epochs: int = 2
    batch_size: int = 64
    optimiser: str = "sgd"
    rate: float = 0.03
    schedule: str = "constant"
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augmentation: str = "none"
    extra: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), choices)
        for name, (lowest, highest) in RANGES.items():
            check_number(name, getattr(self, name), lowest, highest, whole=name in ("epochs", "batch_size"))

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Recipe":
        """Reads `round.config`. Keys that a later server adds are passed over."""
        return cls(**{item.name: config[item.name] for item in fields(cls) if item.name in config})

    def rate_at(self, number: int, rounds: int) -> float:
        """The learning rate in round `number` of `rounds`."""
        done = min(1.0, (number - 1) / max(1, rounds - 1))
        left = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.schedule]
        return self.rate * (1 - (1 - FINAL_RATE) * (1 - left))
