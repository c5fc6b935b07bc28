"""The best round so far, and whether to stop for want of a better one. Importing this module does not import torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import median

from coward_server.config.settings import Settings
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import RoundRecord

FEWEST_SITES = 3  # of fewer, one site's word would decide


@dataclass(frozen=True)
class Best:
    round: int | None = None
    seen: int = 0
    """The last round that was considered."""
    since: int = 0
    """The last round that brought a new best, or that was spent on healing."""


def find_best(folder: Folder) -> Best:
    """Goes on from the last commit's.

    No round counts that is healing, holds a withdrawn site's updates, or was measured on other data than the latest.
    """
    ledger, checkpoints = folder.ledger, Checkpoints(folder)
    with ledger.transaction(write=False):
        known, spoilt, last = _recorded(ledger), ledger.spoilt_rounds(), ledger.last_round()
        first = max(1, ledger.measured_since())

        def counts(record: RoundRecord) -> bool:
            sound = not (record.undone or record.healing or any(record.number in span for span in spoilt))
            return sound and record.number >= first and checkpoints.model_file(record.number).exists()

        best = None if known.round is None else ledger.round(known.round)
        after = known.seen - 1  # sites measure a round's model only in the next
        if best and not counts(best):
            best, after = None, 0
        numbers = (
            range(after + 1, last + 1)
            if last - after < 10
            else [kept for kept in checkpoints.kept() if after < kept <= last]
        )
        for record in filter(counts, map(ledger.round, numbers)):
            if _is_better(ledger, record, best):
                best = record
        number = best.number if best else None
        return Best(number, last, last if number != known.round or ledger.head().healing else known.since)


def note_best(folder: Folder) -> None:
    folder.ledger.set_fact("best", asdict(find_best(folder)))


def last_round(ledger: Ledger, settings: Settings) -> int:
    """The number of the last round to run, as things stand: with any for healing, or sooner on a plateau."""
    committed, healing, best = ledger.last_round(), ledger.head().healing, _recorded(ledger)
    if settings.patience and best.round and not healing and committed - best.since >= settings.patience:
        return min(committed, settings.rounds)
    return max(settings.rounds, min(committed + healing, settings.rounds + settings.healing_rounds))


def _recorded(ledger: Ledger) -> Best:
    return Best(**ledger.fact("best") or {})


def _is_better(ledger: Ledger, record: RoundRecord, best: RoundRecord | None) -> bool:
    """By the server's own measure where it has one."""
    if (own := _own_measure(record)) is not None:
        return best is None or (other := _own_measure(best)) is None or own > other
    if len(losses := ledger.losses_of(record.number)) < FEWEST_SITES or (best and _own_measure(best) is not None):
        return False
    return best is None or most_sites_prefer(losses, ledger.losses_of(best.number))


def _own_measure(record: RoundRecord) -> tuple[float, float] | None:
    """Plain accuracy would favour a model that ignores a rare class."""
    if record.accuracy is None and "loss" not in record.metrics:
        return None
    return record.metrics.get("balanced_accuracy", record.accuracy or 0.0), -record.metrics.get("loss", 0.0)


def most_sites_prefer(losses: Mapping[str, float], others: Mapping[str, float]) -> bool:
    """Each site is compared with itself, and has one vote, however large the losses that it reports."""
    if len(both := losses.keys() & others.keys()) < FEWEST_SITES:
        return not others or median(losses.values()) < median(others.values())
    return 2 * sum(losses[site] < others[site] for site in both) > len(both)
