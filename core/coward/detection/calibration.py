"""What is ordinary for one signal: the round's location, and the scale of the scores around it."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import median, median_low

from scipy.special import stdtrit

from coward.detection.parameters import FEW_SITES, Parameters

_SCALE_PER_DEVIATION = 1.4826  # a normal distribution's standard deviation over its median absolute deviation


@dataclass(frozen=True)
class Baseline:
    """The last round's location, and how far recent accepted log scores lay from what was expected of them."""

    location: float | None = None
    deviations: tuple[float, ...] = ()

    def scale(self, least: float, trust: float) -> float:
        """`trust` is how far the deviations count beside `least`. Those of a few sites mostly tell of those sites."""
        found = _SCALE_PER_DEVIATION * median(self.deviations or [0.0])
        return least + trust * max(0.0, found - least)

    def locate(self, log_scores: Collection[float], scale: float, presence: float) -> float:
        """A weighted median. `presence` is the share of the federation's sites that are in this round.

        Most sites are honest, so where all take part it is the plain median, and follows a change of recipe at once.
        A sample of them may be mostly attackers, so there the scores nearest to the last location weigh more.
        """
        last = median_low(log_scores) if self.location is None else self.location
        weighted = [(score, (1 + ((score - last) / scale) ** 2) ** (presence - 1)) for score in sorted(log_scores)]
        half, below, middles = sum(weight for _, weight in weighted) / 2, 0.0, []
        for score, weight in weighted:
            middles += [score] if below <= half <= below + weight else []
            below += weight
        return min(middles, key=lambda score: abs(score - last))

    def after(self, location: float, deviations: Collection[float], window: int) -> "Baseline":
        return Baseline(location, (*self.deviations, *map(abs, deviations))[-window:])


def margin(parameters: Parameters, budget: float, sites: int, seen: float) -> float:
    """The z-score that a share `budget` of honest ones exceed, under Student's t, once `seen` scores are known."""
    tail = parameters.tail if sites >= FEW_SITES else parameters.pair_tail
    return float(stdtrit(min(tail, 3 + seen / 2), 1 - budget))
