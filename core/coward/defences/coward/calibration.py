"""From scores to evidence: how far above the usual a score lies, as a share of its threshold. It knows no signal."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from coward.defences.coward.config import COMBINED, WARM_UP, Config

FEWEST_SITES = 3
MOST_SCORES = 50  # of accepted updates, for each signal
_DEVIATIONS_PER_MAD = 1.4826  # of a normal distribution


@dataclass(frozen=True)
class Excess:
    """One site's score on one signal, less the usual one, and how high that may be."""

    value: float
    threshold: float


def among_peers(
    scores: Mapping[str, float], peers: Collection[str], threshold: float, roster: int
) -> dict[str, Excess]:
    """For permanent sites, most of which are honest. The usual score is the median of a site's peers.

    Between two sites that says little of what is ordinary, so there the threshold is doubled.
    """
    threshold *= 2 if roster < FEWEST_SITES else 1
    found = {}
    for site, score in scores.items():
        if others := [scores[peer] for peer in peers if peer != site and peer in scores]:
            found[site] = Excess(score - median(others), threshold)
    return found


def risen(excess: Excess, level: float | None, config: Config) -> tuple[Excess, float]:
    """How far a site has risen above its own `level`, the fading peak of its excesses. With its new level."""
    level = excess.value if level is None else level
    return Excess(excess.value - max(0.0, level), excess.threshold), max(excess.value, config.long_fade * level)


def in_a_crowd(
    scores: Mapping[str, float], peers: Collection[str], recent: Sequence[float], threshold: float, deviations: float
) -> dict[str, Excess]:
    """A small sample of many sites may be mostly attackers, so the usual score is the median of `recent` accepted ones.

    It rises to the round's lowest fifth, so that a change which all sites share flags nobody.
    """
    if not (present := sorted(scores[peer] for peer in peers if peer in scores)):
        return {}
    middle = median(recent or present)
    spread = _DEVIATIONS_PER_MAD * median(abs(score - middle) for score in recent or present)
    usual = max(middle, present[(len(present) - 1) // 5])
    return {site: Excess(score - usual, max(threshold, deviations * spread)) for site, score in scores.items()}


def widening(number: int, config: Config) -> float:
    """Of every threshold in round `number`. At first the model has yet to learn any site's classes."""
    return config.leniency * (1 + config.uses(WARM_UP) * config.warm_up / number**2)


def evidence(excesses: Collection[Excess], config: Config) -> float:
    """Above 1, it flags an update. Signals that are raised together add up."""
    shares = [max(0.0, excess.value / excess.threshold) for excess in excesses]
    return sum(shares) if config.uses(COMBINED) else max(shares, default=0.0)
