"""What the ledger holds, as values."""

from dataclasses import dataclass, field
from typing import NamedTuple

from coward.leaning import Leaning

OUTCOMES = ("accepted", "flagged", "quarantined", "refused", "missing", "empty")


@dataclass(frozen=True, kw_only=True)
class OpenRound:
    """A round that has been broadcast and not committed."""

    number: int
    sites: list[str]
    broadcast_sha256: str
    guard_sha256: str
    terms: str
    """A digest of the settings that the round was opened under. With others it cannot be continued."""


@dataclass(frozen=True, kw_only=True)
class RoundRecord:
    number: int
    parent: int | None
    committed_at: str
    model_sha256: str
    guard_sha256: str | None = None
    defence: str | None = None
    defence_state: str | None = None
    watermark_strength: float | None = None
    accuracy: float | None = None
    undone: bool = False
    healing: int = 0
    protection: dict[str, str] = field(default_factory=dict)
    base_sha256: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    version: str | None = None
    class_offsets: dict[str, list[float]] = field(default_factory=dict)
    recall: list[float | None] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class VerdictRecord:
    round: int
    client: str
    outcome: str
    reason: str
    flagged: bool | None = None
    aggregated: bool = False
    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    suspected_class: int | None = None
    calibrated: bool | None = None
    withdrawn: bool = False
    undone: bool = False
    leaning: Leaning | None = None

    @property
    def explained(self) -> str:
        observed = " (aggregated: a trusted site, or observe_only)" if self.flagged and self.aggregated else ""
        withdrawn = " (its earlier updates were withdrawn)" if self.withdrawn else ""
        return self.reason + observed + withdrawn + (" (undone by a rollback)" if self.undone else "")


@dataclass(frozen=True)
class EvaluationRecord:
    round: int
    client: str
    loss: float | None
    recall: list[float | None]
    """For each class, or for none."""
    metrics: dict[str, float] = field(default_factory=dict)
    examples: int = 0
    """0 if the site has not said."""


class Token(NamedTuple):
    digest: str
    site: str
    address: str
    live: bool


@dataclass(frozen=True)
class Privacy:
    """A site's own claim."""

    epsilon: float
    delta: float
    budget: float

    def __str__(self) -> str:
        return f"ε {self.epsilon:.2f} of {self.budget:g}, δ {self.delta:g}"


@dataclass(frozen=True, kw_only=True)
class SiteRecord:
    name: str
    invited_at: str
    revoked: bool
    quarantined: bool
    withdrawing: bool
    trusted: bool


@dataclass(frozen=True, kw_only=True)
class Holding:
    """One site's part in a model."""

    in_model: int = 0
    """The count of its updates that the model holds."""
    first_round: int | None = None
    """Of the first that was aggregated."""
    withdrawn: bool = False
    """Until it is released, or an update of it is aggregated again."""
    doubted: bool = False
    """The model holds updates that it sent before the defence singled it out, or that another round withdrew."""


@dataclass(frozen=True, kw_only=True)
class Event:
    time: str
    round: int
    action: str
    site: str | None
    detail: str
