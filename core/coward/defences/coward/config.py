"""Every tuned number and every switch of the default defence. Importing this module does not import torch."""

from collections.abc import Collection
from dataclasses import dataclass, field
from statistics import NormalDist

from coward.defence.registry import DEFAULT_BUDGET, WITHDRAWAL

TARGET, VALUES, DIRECTION, COLLISION = SIGNALS = "target", "values", "direction", "collision"
COMBINED, SIZE, CLIPPING = "combined", "size", "clipping"
SKEW, LENGTH, ALLIES, GAPS = _OF_SCORES = "skew", "length", "allies", "gaps"
WARM_UP, OWN_LEVEL = _OF_EVIDENCE = "warm-up", "own-level"
PROBATION, MAJORITY = _OF_STANDING = "probation", "majority"
SWITCHES = (*SIGNALS, *_OF_SCORES, *_OF_EVIDENCE, COMBINED, *_OF_STANDING, WITHDRAWAL, CLIPPING)
"""The rules that `without` can leave out."""


@dataclass(frozen=True, kw_only=True)
class Config:
    budget: float = DEFAULT_BUDGET
    without: Collection[str] = ()

    # From updates to scores.
    long_fade: float = 0.88
    """What a site's long sum keeps from one of its updates to the next. It holds about eight."""
    short_fade: float = 0.6
    """The same for its short sum, which holds two or three."""
    ridge: float = 0.02
    """Added to the other sites' moments before whitening, as a share of their mean eigenvalue."""
    skew: float = 0.2
    """How much of a class's share in the long sum, whitened and then raw, comes off its share in the short one."""
    length: float = 0.02
    """What the log of an update's length over the median adds to `target`."""
    most_length: float = 4.0
    """A longer update counts as one of this multiple of the median."""
    table_direction: float = 1 / 3
    """The weight of `direction` on a table, whose few layers give honest sites far higher scores."""
    allies: float = 1 / 3
    """A site is not compared with this share of its peers, those most like it, as long as three others remain."""

    # From scores to evidence.
    thresholds: dict[str, float] = field(
        default_factory=lambda: {TARGET: 0.088, VALUES: 0.16, DIRECTION: 0.4, COLLISION: 1.2}
    )
    """How far above its peers a permanent site may score."""
    crowd_thresholds: dict[str, float] = field(default_factory=lambda: {TARGET: 0.25, DIRECTION: 0.42, COLLISION: 0.41})
    """The same in a crowd, where these differ."""
    crowd: float = 3.0
    """The sites are a crowd if the roster is over this many times as large as a round."""
    pair: float = 1.5
    """Multiplies the thresholds between two sites, since one peer says little of what is ordinary."""
    warm_up: float = 2.0
    """A threshold is higher by this share over the fourth power of the number of updates in the site's sum."""

    # From evidence to standing.
    probation: float = 0.5
    """The evidence that keeps a withdrawn site out, where 1 flags any other. For a flagged site it is half way."""

    # Aggregation.
    longest: float = 1.5
    """An accepted update is clipped to this multiple of the median norm."""
    reach: float = 3.0
    """A running statistic is brought within this many median absolute deviations of the median."""
    contrast: float = 3.0
    """The first running variance, which follows a site's scanner, may also be this multiple of the median."""

    def uses(self, rule: str) -> bool:
        return rule not in self.without

    @property
    def leniency(self) -> float:
        """Multiplies every threshold: the budget's normal quantile over that of the default budget."""
        quantile = NormalDist().inv_cdf
        return quantile(self.budget / 2) / quantile(DEFAULT_BUDGET / 2)
