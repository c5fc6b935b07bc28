"""The ledger's rounds and verdicts. Rounds form a tree, and `head` names the one that the next builds on."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict

from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import OpenRound, RoundRecord, VerdictRecord

_VERDICTS = """SELECT verdicts.*, undone, updates NOT NULL AS withdrawn
    FROM verdicts JOIN rounds ON number = round LEFT JOIN withdrawals USING (client, round)"""


class RoundLedger(Database):
    def rounds(self, after: int = -1) -> list[RoundRecord]:
        return [_round(row) for row in self.query("SELECT * FROM rounds WHERE number > ? ORDER BY number", after)]

    def round(self, number: int) -> RoundRecord:
        return _round(self.query("SELECT * FROM rounds WHERE number = ?", number)[0])

    def head(self) -> RoundRecord:
        return self.round(self.fact("head"))

    def open_round(self) -> OpenRound | None:
        stored = self.fact("open_round")
        return OpenRound(**stored) if stored else None

    def set_open_round(self, opened: OpenRound | None) -> None:
        self.set_fact("open_round", opened and asdict(opened))

    def commit(self, record: RoundRecord, verdicts: Iterable[VerdictRecord] = ()) -> None:
        """The moment at which a round becomes real. Its checkpoint must already be on disk."""
        with self.transaction() as connection:
            row = vars(record) | {"protection": json.dumps(record.protection)}
            connection.execute(f"INSERT INTO rounds ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            connection.executemany(
                "INSERT INTO verdicts VALUES (:round, :client, :outcome, :reason, :flagged, :aggregated, :scores, "
                ":thresholds, :suspected_class, :calibrated)",
                (
                    vars(verdict) | {"scores": json.dumps(verdict.scores), "thresholds": json.dumps(verdict.thresholds)}
                    for verdict in verdicts
                ),
            )
            self.set_fact("head", record.number)
            self.set_open_round(None)

    def roll_back(self, number: int, reason: str) -> None:
        """Every round that did not lead to `number` is marked undone, and stays on record."""
        with self.transaction():
            self.record("rollback", f"from round {self.fact('head')} to round {number}" + (reason and f": {reason}"))
            self.change(
                "WITH RECURSIVE line(number) AS (SELECT ? UNION SELECT parent FROM rounds JOIN line USING (number) "
                "WHERE parent NOT NULL) UPDATE rounds SET undone = number NOT IN line",
                number,
            )
            self.set_fact("head", number)
            self.set_open_round(None)

    def verdicts(self, *, client: str | None = None, round: int | None = None) -> list[VerdictRecord]:
        chosen = {column: value for column, value in (("client", client), ("round", round)) if value is not None}
        where = " AND ".join(["1", *(f"{column} = ?" for column in chosen)])
        return [
            _verdict(row) for row in self.query(f"{_VERDICTS} WHERE {where} ORDER BY round, client", *chosen.values())
        ]

    def latest_verdict(self, client: str) -> VerdictRecord | None:
        """On the site's latest scored update."""
        rows = self.query(f"{_VERDICTS} WHERE client = ? AND flagged NOT NULL ORDER BY round DESC LIMIT 1", client)
        return _verdict(rows[0]) if rows else None

    def outcome_counts(self) -> defaultdict[str, Counter[str]]:
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for client, outcome, count in self.query("SELECT client, outcome, count(*) FROM verdicts GROUP BY 1, 2"):
            counts[client][outcome] = count
        return counts


def _round(row: sqlite3.Row) -> RoundRecord:
    values = dict(row)
    values |= {"undone": bool(row["undone"]), "protection": json.loads(row["protection"])}
    return RoundRecord(**values)


def _verdict(row: sqlite3.Row) -> VerdictRecord:
    values = dict(row)
    values |= {name: json.loads(row[name]) for name in ("scores", "thresholds")}
    values |= {
        name: bool(row[name])
        for name in ("flagged", "aggregated", "calibrated", "undone", "withdrawn")
        if row[name] is not None
    }
    return VerdictRecord(**values)
