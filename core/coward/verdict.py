"""What inspection finds out about one update, and what is decided from it."""

from dataclasses import dataclass, field
from typing import TypedDict


class Evidence(TypedDict):
    """One update's measurements, as plain JSON values, so that they can cross a process or a network."""

    name: str
    broadcast: str
    """Digest of the broadcast that the update was measured against."""
    scores: dict[str, float]
    traces: dict[str, str]
    """What the defence needs of the update itself to judge it or learn from it, in forms of its own."""
    norm: float
    suspected_class: int | None
    problem: str | None
    """Why the update could not be scored, if it could not."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The decision on one update. `scores` and `thresholds` are keyed by signal."""

    flagged: bool
    reason: str
    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    suspected_class: int | None = None
    calibrated: bool = True
