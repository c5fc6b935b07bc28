"""Record: evidence that is faint in each signal and each round, summed over the signals and a site's rounds."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

NAME = "record"
KEPT = 0.5  # of the sum, from one of the site's rounds to its next
LOWEST, HIGHEST = -1.0, 4.0  # spreads that one signal adds
LEVERAGE = 2.0  # the past can at most double what this round shows, so a site that behaves is let back in at once
SITES = 10_000  # the most recent are remembered


@dataclass(frozen=True)
class Record:
    """For each site, its faded sum, and the variance that the sum would have by chance."""

    sums: Mapping[str, tuple[float, float]]

    def score(self, site: str, standings: Collection[float]) -> float:
        """In spreads. `standings` are those of the site's update in each signal."""
        total, variance = self._with(site, standings)
        return max(0.0, min(total / math.sqrt(variance), LEVERAGE * _joint(standings)))

    def after(self, standings: Mapping[str, Collection[float]]) -> "Record":
        absent = [item for item in self.sums.items() if item[0] not in standings]
        return Record(dict((absent + [(site, self._with(site, found)) for site, found in standings.items()])[-SITES:]))

    def _with(self, site: str, standings: Collection[float]) -> tuple[float, float]:
        total, variance = self.sums.get(site, (0.0, 0.0))
        return KEPT * total + _joint(standings), KEPT**2 * variance + 1


def _joint(standings: Collection[float]) -> float:
    return sum(min(max(standing, LOWEST), HIGHEST) for standing in standings) / math.sqrt(len(standings))
