"""Format 4 records which sites are trusted, and the class mix of each site and each model."""

from coward_server.storage.ledger import Ledger

_CHANGES = (
    "ALTER TABLE sites ADD COLUMN trusted INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE sites ADD COLUMN class_shares TEXT",
    "ALTER TABLE rounds ADD COLUMN class_offsets TEXT NOT NULL DEFAULT '{}'",
)


def add_trust(ledger: Ledger) -> None:
    for change in _CHANGES:
        ledger.change(change)
