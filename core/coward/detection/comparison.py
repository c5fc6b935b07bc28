"""Judging updates by their peers in the same round, where a signal's memory cannot be relied on.

In the first round there is no memory. And a site that takes part round after round finds its own updates in it, so an
attacker who once slipped in would look more ordinary each time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from coward.detection.signals import MOST_PEERS, Signal, at_most
from coward.states import State, StateView

APART_BY, LEAST_APART = 6.0, 0.04  # median deviations of the peers' scores, and the least that this comes to


@dataclass(frozen=True)
class Comparison:
    scores: dict[str, float]
    apart: set[str]
    """Sites that may pass, but must not teach the signal. The more their peers agree, the less that takes."""


def compare(
    signal: Signal, memory: StateView, sketches: Mapping[str, State], asked: Sequence[str], counted: Sequence[str]
) -> Comparison:
    """Scores the `asked` sites against some of the `counted` ones."""
    peers = at_most(MOST_PEERS, counted) if asked else []
    found = signal.among_peers({site: sketches[site] for site in (*peers, *asked)}, peers, memory)
    if not (usual := [found[site] for site in peers if site in found]):
        return Comparison({}, set())
    middle = median(usual)
    bound = middle + max(LEAST_APART, APART_BY * median(abs(score - middle) for score in usual))
    scores = {site: found[site] for site in asked if site in found}
    return Comparison(scores, {site for site, score in scores.items() if score > bound})
