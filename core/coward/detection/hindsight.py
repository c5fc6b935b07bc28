"""Judging the early rounds again, once the thresholds are calibrated."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean, median

from coward.defence import Doubt

CAUTION = 1.2  # times the margin: early scores rest on less history, and a rollback costs more than a flag
THROUGHOUT, LATEST = 4, 2  # rounds
UPDATES = 1000  # the most that are kept for it

Early = tuple[int, str, dict[str, float]]
"""An update that passed while the defence was calibrating: its round, its site, and its position in each signal."""


def doubts(early: Iterable[Early], margins: Mapping[str, float], now: int) -> list[Doubt]:
    """Earliest first. `margins` are each signal's distance from its level to its threshold."""
    found = {
        Doubt(now - number, site)
        for number, site, signal, above in _above_peers(early)
        if above > CAUTION * margins[signal]
    }
    return sorted(found, reverse=True)


def habits(early: Iterable[Early]) -> dict[str, dict[str, float]]:
    """For each site that took part throughout, how far above its peers it lay of late, in each signal.

    Such a site's own data put it there in every round, so summing its rounds must not make evidence of it.
    """
    seen: dict[str, dict[str, list[float]]] = {}
    for _, site, signal, above in _above_peers(early):
        seen.setdefault(site, {}).setdefault(signal, []).append(above)
    return {
        site: {signal: max(0.0, fmean(found[-LATEST:])) for signal, found in signals.items()}
        for site, signals in seen.items()
        if max(map(len, signals.values())) >= THROUGHOUT
    }


def _above_peers(early: Iterable[Early]) -> Iterator[tuple[int, str, str, float]]:
    rounds: dict[tuple[int, str], dict[str, float]] = {}
    for number, site, positions in early:
        for signal, position in positions.items():
            rounds.setdefault((number, signal), {})[site] = position
    for (number, signal), positions in rounds.items():
        level = median(positions.values())
        yield from ((number, site, signal, position - level) for site, position in positions.items())
