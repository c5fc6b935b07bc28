"""What the sites say of the model, on their held-out images. It is their word, and no verdict rests on it."""

import json
from collections.abc import Iterable

from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import EvaluationRecord


class EvaluationLedger(Database):
    def add_evaluations(self, records: Iterable[EvaluationRecord]) -> None:
        with self.transaction() as connection:
            rows = ((item.round, item.client, item.loss, json.dumps(item.recall)) for item in records)
            connection.executemany("INSERT INTO evaluations VALUES (?, ?, ?, ?)", rows)

    def latest_evaluations(self) -> list[EvaluationRecord]:
        """Each site's latest, leaving out rounds that were undone."""
        rows = self.query(
            "SELECT max(round), client, loss, recall FROM evaluations JOIN rounds ON number = round "
            "WHERE NOT undone GROUP BY client"
        )
        return [EvaluationRecord(number, client, loss, json.loads(recall)) for number, client, loss, recall in rows]

    def losses(self) -> list[tuple[int, float]]:
        """Every reported loss, with its round."""
        return [(number, loss) for number, loss in self.query("SELECT round, loss FROM evaluations ORDER BY round")]
