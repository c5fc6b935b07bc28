"""Format 5 holds the sites' summaries, final figures and privacy, each update's leaning, and the validation's age."""

from coward_server.storage.ledger import Ledger

_CHANGES = (
    "ALTER TABLE rounds ADD COLUMN recall TEXT NOT NULL DEFAULT '[]'",
    "ALTER TABLE sites ADD COLUMN privacy TEXT",
    "ALTER TABLE verdicts ADD COLUMN leaning TEXT",
    """CREATE TABLE conclusions (
        client TEXT NOT NULL REFERENCES sites,
        model TEXT NOT NULL,
        round INTEGER NOT NULL REFERENCES rounds,
        loss REAL,
        recall TEXT NOT NULL,
        metrics TEXT NOT NULL,
        examples INTEGER NOT NULL,
        PRIMARY KEY (round, client, model)
    )""",
    "CREATE TABLE summaries (client TEXT PRIMARY KEY REFERENCES sites, content TEXT NOT NULL)",
)


def add_studies(ledger: Ledger) -> None:
    for change in _CHANGES:
        ledger.change(change)
    replaced = ledger.query(
        "SELECT max(round) FROM events WHERE action = 'in force' AND detail LIKE 'validation_data:%'"
    )
    if replaced[0][0]:
        ledger.set_fact("validation", {"since": replaced[0][0] + 1})
        ledger.set_fact("best", None)
