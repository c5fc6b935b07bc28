"""Format 2 records withdrawals. Updates that were aggregated before it are in no site's sum."""

from coward_server.storage.ledger import Ledger

_CHANGES = (
    "ALTER TABLE sites ADD COLUMN withdrawing INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE rounds ADD COLUMN healing INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE rounds ADD COLUMN protection TEXT NOT NULL DEFAULT '{}'",
    """CREATE TABLE withdrawals (
        round INTEGER NOT NULL REFERENCES rounds,
        client TEXT NOT NULL REFERENCES sites,
        updates INTEGER NOT NULL,
        PRIMARY KEY (client, round)
    )""",
    "DELETE FROM facts WHERE name = 'doubt'",  # each doubt is among the events too
)


def add_withdrawals(ledger: Ledger) -> None:
    for change in _CHANGES:
        ledger.change(change)
    ledger.set_fact("sums_from", ledger.last_round() + 1)
