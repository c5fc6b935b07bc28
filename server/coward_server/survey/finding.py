"""What the survey finds, and whom a site is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass

from coward.summary import Summary

LABELS, COLUMN, CLASSES = KINDS = "labels", "column", "classes"
MOST_PEERS = 12

Summaries = Mapping[str, Summary]


@dataclass(frozen=True)
class Finding:
    site: str
    kind: str
    text: str
    """It names no other site, so that it can be shown to this one."""


def peers_of(summaries: Summaries) -> dict[str, list[str]]:
    """Among many sites, each is compared with the largest few, so that the work grows as their number does."""
    largest = sorted(summaries, key=lambda site: -summaries[site].examples)[: MOST_PEERS + 1]
    return {site: [peer for peer in largest if peer != site][:MOST_PEERS] for site in summaries}
