"""The ledger's rounds and verdicts. Rounds form a tree, and `head` names the one that the next builds on."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, astuple

from coward.leaning import Leaning
from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import OpenRound, RoundRecord, VerdictRecord

LINE = """WITH RECURSIVE line(number) AS (
    SELECT ? UNION ALL SELECT parent FROM rounds JOIN line USING (number) WHERE parent NOT NULL
)"""
"""The rounds that led to the one given."""
_AS_JSON = ("protection", "metrics", "class_offsets", "recall")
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
            row = vars(record) | {name: json.dumps(getattr(record, name)) for name in _AS_JSON}
            connection.execute(f"INSERT INTO rounds ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
            connection.executemany(
                "INSERT INTO verdicts VALUES (:round, :client, :outcome, :reason, :flagged, :aggregated, :scores, "
                ":thresholds, :suspected_class, :calibrated, :leaning)",
                map(_verdict_row, verdicts),
            )
            self.set_fact("head", record.number)
            self.set_open_round(None)

    def roll_back(self, number: int, reason: str) -> None:
        """Every round that did not lead to `number` is marked undone, and stays on record."""
        with self.transaction():
            self.record("rollback", f"from round {self.fact('head')} to round {number}" + (reason and f": {reason}"))
            self.change(f"{LINE} UPDATE rounds SET undone = number NOT IN line", number)
            self.set_fact("head", number)
            self.set_fact("best", None)
            self.set_open_round(None)
            self.recount()

    def recount(self) -> None:
        with self.transaction():
            self.change("DELETE FROM tallies")
            self.change(
                "INSERT INTO tallies SELECT client, outcome, aggregated, count(*), count(*) FILTER (WHERE NOT undone), "
                "min(round) FILTER (WHERE NOT undone), max(round) FILTER (WHERE NOT undone) "
                "FROM verdicts JOIN rounds ON number = round GROUP BY 1, 2, 3"
            )

    def defences_before(self, number: int) -> dict[str, bool]:
        """Those of the rounds that led to `number`, and whether each recorded a watermark."""
        rows = self.query(
            f"{LINE} SELECT defence, count(watermark_strength) FROM rounds "
            "WHERE number IN line AND defence NOT NULL GROUP BY 1",
            number,
        )
        return {defence: bool(count) for defence, count in rows}

    def measured_since(self) -> int:
        """The first round whose figures are on today's `validation_data`."""
        return int((self.fact("validation") or {}).get("since", 0))

    def note_validation(self, digest: str | None) -> None:
        """Figures on other data cannot be compared, so with those the best round starts afresh."""
        with self.transaction():
            known = self.fact("validation") or {}
            if known.get("digest", digest) != digest:
                known["since"] = self.last_round() + 1
                self.set_fact("best", None)
            self.set_fact("validation", known | {"digest": digest})

    def unprotected_rounds(self) -> int:
        """How many that led to the current model took an update that was flagged, or that no defence inspected."""
        rows = self.by_rounds(
            "SELECT DISTINCT number FROM rounds JOIN verdicts ON round = number "
            "WHERE NOT undone AND aggregated AND (flagged OR defence_state = 'off') AND number BETWEEN ? AND ?",
        )
        return sum(1 for _ in rows)

    def earlier(self, count: int) -> RoundRecord:
        """The round that the current model was `count` rounds ago, or the first."""
        rows = self.query("SELECT * FROM rounds WHERE NOT undone AND number ORDER BY number DESC LIMIT ?", count + 1)
        return _round(rows[-1]) if rows else self.head()

    def verdicts(self, *, client: str | None = None, round: int | None = None) -> list[VerdictRecord]:
        whose = "client = ?" if client else "? IS NULL"
        sql = f"{_VERDICTS} WHERE {whose} AND round BETWEEN ? AND ? ORDER BY round, client"
        return list(
            map(_verdict, self.by_rounds(sql, client) if round is None else self.query(sql, client, round, round))
        )

    def latest_verdict(self, client: str) -> VerdictRecord | None:
        """On the site's latest scored update."""
        rows = self.query(f"{_VERDICTS} WHERE client = ? AND flagged NOT NULL ORDER BY round DESC LIMIT 1", client)
        return _verdict(rows[0]) if rows else None

    def outcome_counts(self, *, undone: bool = False) -> defaultdict[str, Counter[str]]:
        """By site, over the rounds that led to the current model, or over the `undone` ones too."""
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for client, outcome, total, standing in self.query("SELECT client, outcome, total, standing FROM tallies"):
            counts[client][outcome] += total if undone else standing
        return counts


def _round(row: sqlite3.Row) -> RoundRecord:
    values = dict(row)
    values |= {"undone": bool(row["undone"]), **{name: json.loads(row[name]) for name in _AS_JSON}}
    return RoundRecord(**values)


def _verdict_row(verdict: VerdictRecord) -> dict[str, object]:
    leaning = verdict.leaning and json.dumps(astuple(verdict.leaning))
    scores = {"scores": json.dumps(verdict.scores), "thresholds": json.dumps(verdict.thresholds)}
    return vars(verdict) | scores | {"leaning": leaning}


def _verdict(row: sqlite3.Row) -> VerdictRecord:
    values = dict(row)
    values |= {name: json.loads(row[name]) for name in ("scores", "thresholds")}
    values["leaning"] = row["leaning"] and Leaning(*json.loads(row["leaning"]))
    values |= {
        name: bool(row[name])
        for name in ("flagged", "aggregated", "calibrated", "undone", "withdrawn")
        if row[name] is not None
    }
    return VerdictRecord(**values)
