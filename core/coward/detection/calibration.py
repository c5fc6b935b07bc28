"""A signal's threshold, learned from the federation's own scores.

Honest scores drift as the model learns, so the threshold is a margin above a moving level. The level comes from the
round's median, and may rise by only one spread a round: a round full of attackers cannot make itself look ordinary.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import torch

from coward.states import State, StateView

ROUNDS_NEEDED = 5
UPDATES_NEEDED = 20
WINDOW = 100  # updates
ORDINARY_WITHIN = 2.0  # spreads above the level; a higher score does not widen the margin, even if it passes
_SPREAD_PER_DEVIATION = 1.4826  # a normal distribution's standard deviation over its median absolute deviation


@dataclass(frozen=True)
class Scale:
    """Scores are compared as log(score + offset). On that scale the spread counts as at least `least_spread`."""

    offset: float
    least_spread: float
    early_spread: float
    """The least while calibrating."""
    most_spread: float = math.inf
    """However much the sites differ, or attackers make them seem to."""
    spreads_among_few: tuple[float, float] | None = None
    """The least and the early spread in a small federation, where one site's lasting oddity is no rare event."""
    slopes: tuple[float, float, float] = (0, 0, 0)
    """The lowest, expected and highest rate at which honest positions follow an update's size. See `Trend`."""
    growth: float = 0
    """The power of the norm with which the score of a site that is known to be large grows."""
    lowest_level: float = -math.inf
    """For a signal that scores against what is usual: a level below that is a passing lull, not a new standard."""
    size_excuses: bool = True
    """If not, then once many sites are calibrated, `slopes` apply only to the size that a site is known for."""

    def among_few(self) -> "Scale":
        least, early = self.spreads_among_few or (self.least_spread, self.early_spread)
        return replace(self, least_spread=least, early_spread=early, most_spread=max(early, self.most_spread))

    def position(self, score: float) -> float:
        return math.log(score + self.offset)

    def score(self, position: float) -> float:
        return math.exp(position) - self.offset


def margin(budget: float) -> float:
    """How many spreads above the level a share `budget` of honest scores lies.

    Their tail is heavier than a normal distribution's, so this is the quantile of a logistic one.
    """
    return math.log((1 - budget) / budget) / math.log(3) / _SPREAD_PER_DEVIATION


@dataclass(frozen=True)
class Baseline:
    """What ordinary updates have scored: the latest level, and how far recent ones lay from their round's level."""

    scale: Scale
    level: float | None = None
    deviations: tuple[float, ...] = ()
    rounds: int = 0

    @property
    def calibrated(self) -> bool:
        return self.rounds >= ROUNDS_NEEDED and len(self.deviations) >= UPDATES_NEEDED

    @cached_property
    def spread(self) -> float:
        return self._spread(self.deviations)

    def threshold(self, scores: Collection[float], budget: float) -> float | None:
        """For a round with these scores. With no scores and no history, there is none."""
        level, spread = self._estimate(scores, budget)
        return None if level is None else self.scale.score(level + margin(budget) * spread)

    def standings(self, scores: Mapping[str, float], counted: Collection[float], budget: float) -> dict[str, float]:
        """How many spreads above the level each of `scores` lies, in a round with the `counted` ones."""
        level, spread = self._estimate(counted, budget)
        if level is None:
            return {}
        return {site: (self.scale.position(score) - level) / spread for site, score in scores.items()}

    def after(self, scores: Collection[float], budget: float) -> "Baseline":
        """The baseline once a round with these scores is over."""
        level, spread = self._estimate(scores, budget)
        if level is None or not scores:
            return self
        deviations = (self.scale.position(score) - level for score in scores)
        # The level was fitted to these same scores, so they lie closer to it than new ones would.
        widening = 1 + 1 / len(scores)
        ordinary = [widening * abs(deviation) for deviation in deviations if deviation <= ORDINARY_WITHIN * spread]
        kept = (*self.deviations, *ordinary)[-max(WINDOW, len(ordinary)) :]
        return Baseline(self.scale, level, kept, self.rounds + 1)

    def _estimate(self, scores: Collection[float], budget: float) -> tuple[float | None, float]:
        """The round's level and spread."""
        level, spread = self._fit(scores, budget)
        return None if level is None else max(level, self.scale.lowest_level), spread

    def _fit(self, scores: Collection[float], budget: float) -> tuple[float | None, float]:
        positions = [self.scale.position(score) for score in scores]
        if self.level is None or not self.calibrated:
            # With only the round's own scores to go by, nothing but a gross outlier is flagged.
            level = median(positions) if positions else self.level
            among_peers = self._spread([abs(position - (level or 0)) for position in positions])
            return level, max(among_peers, self.scale.early_spread)
        spread = self.spread
        highest = self.level + spread
        plausible = [position for position in positions if position <= highest + margin(budget) * spread]
        if not plausible:
            # After a change such as a new recipe every site scores high, and must not be turned away for ever.
            return self.level + (spread / 2 if positions else 0), spread
        weight = len(plausible) / (len(plausible) + 1)
        return min(highest, weight * median(plausible) + (1 - weight) * self.level), spread

    def _spread(self, deviations: Collection[float]) -> float:
        found = _SPREAD_PER_DEVIATION * median(deviations or [0.0])
        return min(max(self.scale.least_spread, found), self.scale.most_spread)

    def save(self) -> State:
        numbers = {"level": self.level, "deviations": self.deviations, "rounds": self.rounds}
        return {name: torch.tensor(item, dtype=torch.float64) for name, item in numbers.items() if item is not None}

    @classmethod
    def load(cls, scale: Scale, saved: StateView) -> "Baseline":
        if not saved:
            return cls(scale)
        level = float(saved["level"]) if "level" in saved else None
        return cls(scale, level, tuple(saved["deviations"].tolist()), int(saved["rounds"]))
