"""What inspection finds out about one update, and what is decided from it."""

import base64
from dataclasses import dataclass, field
from typing import TypedDict

from safetensors.torch import load, save

from coward.leaning import Leaning
from coward.states import State, snapshot


class _Findings(TypedDict):
    name: str
    broadcast: str
    """Digest of the broadcast that the update was measured against."""
    scores: dict[str, float]
    norm: float
    suspected_class: int | None
    problem: str | None
    """Why the update could not be scored, if it could not."""


class Measured(_Findings):
    """One update's measurements, within a process."""

    sketches: dict[str, State]
    """What the defence needs of the update itself, to judge it or to learn from it."""


class Evidence(_Findings):
    """The same as plain JSON values, so that they can cross a process or a network."""

    sketches: dict[str, str]


def encode(measured: Measured) -> Evidence:
    sketches = {name: base64.b64encode(save(snapshot(item))).decode() for name, item in measured["sketches"].items()}
    return {**measured, "sketches": sketches}


def decode(evidence: Evidence) -> Measured:
    return {**evidence, "sketches": {name: load(base64.b64decode(item)) for name, item in evidence["sketches"].items()}}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The decision on one update. `scores` and `thresholds` are keyed by signal."""

    flagged: bool
    reason: str
    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    suspected_class: int | None = None
    calibrated: bool = True
    withdrawn: bool = False
    """The site's earlier updates are taken out of the model in this round."""
    unusable: bool = False
    """The update is malformed or absurd, so it is left out even if the site is trusted."""
    leaning: Leaning | None = None
    """Whether or not the update is flagged."""


@dataclass(frozen=True, order=True)
class Doubt:
    """An update that was accepted, and that the defence has since come to doubt."""

    rounds_ago: int
    """0 is the round just judged."""
    site: str
