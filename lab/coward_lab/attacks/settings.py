"""The `[attacker]` table: how hard an attacker trains. Importing this module does not import torch."""

from dataclasses import dataclass

from coward.errors import check_number


@dataclass(frozen=True, kw_only=True)
class AttackSettings:
    """The defaults are BackdoorIndicator's, which the paper inherits."""

    images: int = 640
    """Drawn from the whole training set, for each attacker anew. With 0 it uses its own shard."""
    epochs: int = 10
    batch_size: int | None = None
    poisoned_share: float = 7 / 64
    rate: float | None = None
    """This and `batch_size` default to the honest recipe's."""
    decay: float = 0.3
    """Multiplies the rate after every second epoch."""

    def __post_init__(self) -> None:
        check_number("attacker.images", self.images, 0, 10**7, whole=True)
        check_number("attacker.epochs", self.epochs, 1, 10_000, whole=True)
        check_number("attacker.batch_size", 1 if self.batch_size is None else self.batch_size, 1, 10**6, whole=True)
        check_number("attacker.poisoned_share", self.poisoned_share, 0, 1)
        check_number("attacker.rate", self.rate or 0, 0, 100)
        check_number("attacker.decay", self.decay, 0, 1)
