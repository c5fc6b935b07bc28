"""Judging the early rounds again, once the thresholds are calibrated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

CAUTION = 1.5  # times the margin: early scores rest on less history, and a rollback costs more than a flag
UPDATES = 1000  # the most that are kept for it

Early = tuple[int, str, dict[str, float]]
"""An update that passed while the defence was calibrating: its round, its site, and its position in each signal."""


@dataclass(frozen=True, order=True)
class Doubt:
    """An update that was accepted, and that the calibrated defence would flag."""

    rounds_ago: int
    """0 is the round just judged."""
    site: str


def doubts(early: Iterable[Early], margins: Mapping[str, float], now: int) -> list[Doubt]:
    """Earliest first. `margins` are each signal's distance from its level to its threshold."""
    rounds: dict[tuple[int, str], dict[str, float]] = {}
    for number, site, positions in early:
        for signal, position in positions.items():
            rounds.setdefault((number, signal), {})[site] = position
    found = set()
    for (number, signal), positions in rounds.items():
        limit = median(positions.values()) + CAUTION * margins[signal]
        found |= {Doubt(now - number, site) for site, position in positions.items() if position > limit}
    return sorted(found, reverse=True)
