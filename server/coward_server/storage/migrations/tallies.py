"""Format 3 keeps a model's frozen base apart, takes more figures, and counts verdicts as they are added."""

from coward_server.storage.ledger import Ledger

_CHANGES = (
    "ALTER TABLE rounds ADD COLUMN base_sha256 TEXT",
    "ALTER TABLE rounds ADD COLUMN metrics TEXT NOT NULL DEFAULT '{}'",
    "ALTER TABLE rounds ADD COLUMN version TEXT",
    "ALTER TABLE evaluations RENAME TO earlier_evaluations",
    """CREATE TABLE evaluations (
        round INTEGER NOT NULL REFERENCES rounds,
        client TEXT NOT NULL REFERENCES sites,
        loss REAL,
        recall TEXT NOT NULL,
        metrics TEXT NOT NULL DEFAULT '{}',
        PRIMARY KEY (client, round)
    )""",
    "INSERT INTO evaluations SELECT *, '{}' FROM earlier_evaluations",
    "DROP TABLE earlier_evaluations",
    "CREATE INDEX evaluations_by_round ON evaluations (round)",
    "CREATE INDEX events_by_action ON events (action)",
    """CREATE TABLE tallies (
        client TEXT NOT NULL,
        outcome TEXT NOT NULL,
        aggregated INTEGER NOT NULL,
        total INTEGER NOT NULL,
        standing INTEGER NOT NULL,
        first INTEGER,
        last INTEGER,
        PRIMARY KEY (client, outcome, aggregated)
    )""",
    """CREATE TRIGGER tally AFTER INSERT ON verdicts BEGIN
        INSERT INTO tallies VALUES (new.client, new.outcome, new.aggregated, 1, 1, new.round, new.round)
        ON CONFLICT (client, outcome, aggregated)
        DO UPDATE SET total = total + 1, standing = standing + 1, first = ifnull(first, new.round), last = new.round;
    END""",
)


def add_tallies(ledger: Ledger) -> None:
    for change in _CHANGES:
        ledger.change(change)
    ledger.recount()
