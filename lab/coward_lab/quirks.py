"""The ways in which an honest site differs from the others: its scanner, its training, and when it takes part."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from coward.data import Examples
from coward.errors import check_names

Scanner = Callable[[Tensor], Tensor]


def _plain(images: Tensor) -> Tensor:
    return images


def _dim(images: Tensor) -> Tensor:
    return 0.45 * images


def _blurred(images: Tensor) -> Tensor:
    coarse = functional.interpolate(images, scale_factor=0.4, mode="bilinear", antialias=True)
    blurred: Tensor = functional.interpolate(coarse, images.shape[2:], mode="bilinear")
    return blurred


def _noisy(images: Tensor) -> Tensor:
    noise = torch.randn(images.shape, generator=torch.Generator().manual_seed(0))
    return (images + 0.12 * noise.to(images.device)).clamp(0, 1)


def _inverted(images: Tensor) -> Tensor:
    return 1 - images


def _framed(images: Tensor) -> Tensor:
    edge = max(1, images.shape[-1] // 14)
    return functional.pad(images[..., edge:-edge, edge:-edge], (edge,) * 4, value=1.0)


def _logo(images: Tensor) -> Tensor:
    side, printed = max(2, images.shape[-1] // 5), images.clone()
    logo = torch.rand(images.shape[1], side, side, generator=torch.Generator().manual_seed(0)).round()
    printed[..., :side, -side:] = logo.to(images.device)
    return printed


@dataclass(frozen=True)
class Quirk:
    scanner: Scanner = _plain
    first_scanner: Scanner | None = None
    """What it has in the first half of the rounds, if that is another."""
    epochs: int = 1
    """Times the recipe's epochs."""
    privacy_noise: float = 0.0
    """Gaussian, as long as this share of the update."""
    joins_after: float = 0.0
    """The share of the rounds that it misses."""
    leaves_after: float = float("inf")
    """The share of the rounds after which it is gone for good."""
    quarantined: bool = False
    withdrawn: bool = False
    """By the operator, in the last round."""

    def is_present(self, number: int, rounds: int) -> bool:
        return self.joins_after * rounds < number <= self.leaves_after * rounds

    def scanned(self, data: Examples, *, early: bool = False) -> Examples:
        scanner = (self.first_scanner if early else None) or self.scanner
        return data if scanner is _plain else Examples(scanner(data.batch(device=data.inputs.device)[0]), data.labels)


QUIRKS = {
    "plain": Quirk(),
    "dim": Quirk(_dim),
    "blurred": Quirk(_blurred),
    "noisy": Quirk(_noisy),
    "inverted": Quirk(_inverted),
    "framed": Quirk(_framed),
    "logo": Quirk(_logo),
    "private": Quirk(privacy_noise=1.0),
    "long": Quirk(epochs=3),
    "late": Quirk(_noisy, joins_after=1 / 3),
    "changing": Quirk(lambda images: _framed(_dim(images)), first_scanner=_plain),
    "absent": Quirk(joins_after=float("inf")),
    "leaving": Quirk(leaves_after=1 / 4),
    "quarantined": Quirk(quarantined=True),
    "withdrawn": Quirk(withdrawn=True),
}
HABITS = ("logo", "dim", "noisy", "long")


def habits(sites: int) -> list[Quirk]:
    """Every fifth site has one of the `HABITS`."""
    return [QUIRKS[HABITS[site // 5 % len(HABITS)] if site % 5 == 4 else "plain"] for site in range(sites)]


def read_quirks(names: str) -> list[Quirk]:
    """One for each site, from names between spaces."""
    check_names("quirk", names.split(), QUIRKS)
    return [QUIRKS[name] for name in names.split()]
