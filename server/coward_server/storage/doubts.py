"""Early updates that the defence came to doubt once it was calibrated, and the round to go back to."""

from collections.abc import Sequence
from dataclasses import dataclass

from coward.defence import Doubt
from coward_server.storage.ledger import Ledger


@dataclass(frozen=True)
class Advice:
    roll_back_to: int
    sites: list[str]

    def __str__(self) -> str:
        return (
            f"early updates of {', '.join(self.sites)} now look poisoned; "
            f"to undo them, quarantine those sites and roll back to round {self.roll_back_to}"
        )


def record_doubts(ledger: Ledger, doubts: Sequence[Doubt]) -> None:
    """Part of committing the round that raised them."""
    if not doubts:
        return
    line = [record.number for record in reversed(ledger.rounds()) if not record.undone]
    for doubt in doubts:
        ledger.record("doubt", f"its update in round {line[doubt.rounds_ago]} now looks poisoned", site=doubt.site)
    ledger.set_fact("doubt", {"round": line[max(doubts).rounds_ago], "sites": sorted({item.site for item in doubts})})


def standing_advice(ledger: Ledger) -> Advice | None:
    """None once a rollback has undone the first doubted round."""
    if not (doubt := ledger.fact("doubt")) or (first := ledger.round(doubt["round"])).undone:
        return None
    return Advice(first.parent or 0, doubt["sites"])
