"""How a signal's honest scores follow the size of the update: log(its norm / the usual norm).

A site with more images, or longer training, sends a larger update and loses more of the watermark. Scores are
compared as if every update had the usual size, so that the defence finds backdoors and not recipes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coward.detection.calibration import WINDOW, Scale

DOUBT = 3.0  # pulls a slope that rests on few updates, or on updates of one size, towards the expected one
REACH = 0.5  # beyond the sizes of ordinary updates, a greater size earns nothing more


@dataclass(frozen=True)
class Trend:
    """Each row of `seen` is an accepted update's size, and then that size and its position less their round's mean."""

    scale: Scale
    seen: Tensor

    @classmethod
    def load(cls, scale: Scale, saved: Tensor | None) -> "Trend":
        return cls(scale, torch.zeros(0, 3, dtype=torch.float64) if saved is None else saved)

    def at_usual_size(self, score: float, size: float) -> float:
        """Never higher than `score`: a line is too rough a guide to hold a size against a site."""
        slope, smallest, largest = self._line
        allowance = slope * min(max(size, smallest), largest)
        return score if allowance <= 0 else max(0.0, self.scale.score(self.scale.position(score) - allowance))

    @cached_property
    def _line(self) -> tuple[float, float, float]:
        """Its slope, and the sizes between which it holds."""
        sizes, across, up = self.seen.T
        lowest, expected, highest = self.scale.slopes
        slope = float(((across @ up + DOUBT * expected) / (across @ across + DOUBT)).clamp(lowest, highest))
        known = sizes.tolist() or [-1.0, 0.0]
        return slope, min(known) - REACH, max(known) + REACH

    def after(self, accepted: Sequence[tuple[float, float]]) -> "Trend":
        """From a round's scores, each with its size."""
        if not accepted:
            return self
        points = torch.tensor([(size, self.scale.position(score)) for score, size in accepted], dtype=torch.float64)
        rows = torch.cat([points[:, :1], points - points.mean(dim=0)], dim=1)
        return Trend(self.scale, torch.cat([self.seen, rows])[-WINDOW:])
