"""The settings of `coward-paper`. Importing this module does not import torch."""

from dataclasses import dataclass

from coward.errors import check_names, check_number

TRIGGERS = ("wanet", "diagonal", "square", "triangle", "noise", "mosaic")


@dataclass(frozen=True, kw_only=True)
class PaperSettings:
    """The defaults are the paper's. It states no `regularisation` (its λ) and no `warp_strength`."""

    images: int = 1000
    watermark_share: float = 0.2
    label: int | None = None
    """The watermark's label: 8, or the last class where there are fewer than nine."""
    rate: float = 0.001
    passes: int = 5
    regularisation: float = 0.3
    threshold: float = 0.05
    """An update that retains this share of the watermark, or less, is flagged."""
    trigger: str = "wanet"
    warp_strength: float = 0.5
    shift: int = 0
    """The base mapping sends the planting set's class i to class i + shift."""

    def __post_init__(self) -> None:
        check_number("images", self.images, 10, 100_000, whole=True)
        check_number("watermark_share", self.watermark_share, 0.01, 1)
        check_number("label", self.label or 0, 0, 1_000_000, whole=True)
        check_number("rate", self.rate, 0, 10)
        check_number("passes", self.passes, 1, 10_000, whole=True)
        check_number("regularisation", self.regularisation, 0, 1000)
        check_number("threshold", self.threshold, 0, 1)
        check_number("warp_strength", self.warp_strength, 0, 100)
        check_number("shift", self.shift, 0, 1_000_000, whole=True)
        check_names("trigger", [self.trigger], TRIGGERS)
