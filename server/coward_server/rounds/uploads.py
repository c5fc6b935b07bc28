"""One round's uploads: who was chosen, who has answered, and whether more can still count."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from coward_server.storage.ledger.records import EvaluationRecord, Privacy


@dataclass(frozen=True)
class Upload:
    file: Path
    num_examples: int | None
    evaluation: EvaluationRecord | None = None
    class_shares: list[float] | None = None
    privacy: Privacy | None = None


@dataclass(kw_only=True)
class RoundUploads:
    """Read and changed only under the client manager's lock, until it has closed it."""

    number: int
    broadcast_file: Path
    digest: str
    config_json: str
    compact: bool = False
    base: str = ""
    prior_bias: str = ""
    attempt: int = 0
    deadline: float = 0.0
    """On the monotonic clock."""
    chosen: set[str] = field(default_factory=set)
    """In any attempt. A slow site's upload still counts while the round is being tried again."""
    awaited: set[str] = field(default_factory=set)
    """Chosen for this attempt, and yet to answer it."""
    uploads: dict[str, Upload] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    strikes: Counter[str] = field(default_factory=Counter)
    """Each site's refusals since it connected, under this recipe."""

    def begin_attempt(self, sites: set[str], deadline: float) -> None:
        self.attempt += 1
        self.deadline = deadline
        self.chosen |= sites
        self.awaited = sites - self.uploads.keys()

    def accept(self, site: str, upload: Upload) -> None:
        self.uploads[site] = upload
        self.refusals.pop(site, None)
        self.awaited.discard(site)

    def refuse(self, site: str, cause: str) -> None:
        self.refusals[site] = cause
        self.strikes[site] += 1
        self.awaited.discard(site)

    def keep_only(self, admitted: set[str]) -> None:
        """A revoked site is not waited for, and what it has sent does not count."""
        self.awaited &= admitted
        self.uploads = {site: upload for site, upload in self.uploads.items() if site in admitted}
