"""What the sites say of the model, on their held-out data. It is their word, and no verdict rests on it."""

import json
from collections.abc import Iterable

from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import EvaluationRecord


class EvaluationLedger(Database):
    def add_evaluations(self, records: Iterable[EvaluationRecord]) -> None:
        with self.transaction() as connection:
            rows = (
                (item.round, item.client, item.loss, json.dumps(item.recall), json.dumps(item.metrics))
                for item in records
            )
            connection.executemany("INSERT INTO evaluations VALUES (?, ?, ?, ?, ?)", rows)

    def latest_evaluations(self) -> list[EvaluationRecord]:
        """Each site's latest, leaving out rounds that were undone."""
        rows = self.query(
            "SELECT evaluations.* FROM sites CROSS JOIN evaluations ON client = name AND round = (SELECT round FROM "
            "evaluations JOIN rounds ON number = round WHERE client = name AND NOT undone ORDER BY round DESC LIMIT 1)"
        )
        return [
            EvaluationRecord(number, client, loss, *map(json.loads, texts)) for number, client, loss, *texts in rows
        ]

    def losses_of(self, number: int) -> dict[str, float]:
        """On round `number`'s model, which sites measure as the next round begins. Only those that it aggregated."""
        rows = self.query(
            "SELECT client, loss FROM evaluations JOIN verdicts USING (round, client) "
            "WHERE aggregated AND loss NOT NULL "
            "AND round = (SELECT number FROM rounds WHERE number > ? AND NOT undone ORDER BY number LIMIT 1)",
            number,
        )
        return dict(map(tuple, rows))

    def losses(self) -> list[tuple[int, float]]:
        """Every reported loss, with its round."""
        rows = self.by_rounds(
            "SELECT round, loss FROM evaluations WHERE loss NOT NULL AND round BETWEEN ? AND ? ORDER BY round"
        )
        return [(number, loss) for number, loss in rows]
