"""What the sites say of their data, and of the model on it. It is their word, and no verdict rests on it."""

import json
from collections.abc import Iterable, Mapping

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

    def add_conclusion(self, models: Mapping[str, EvaluationRecord]) -> None:
        with self.transaction():
            for model, item in models.items():
                figures = item.loss, json.dumps(item.recall), json.dumps(item.metrics), item.examples
                self.change(
                    "REPLACE INTO conclusions VALUES (?, ?, ?, ?, ?, ?, ?)", item.client, model, item.round, *figures
                )

    def conclusions(self) -> dict[str, dict[str, EvaluationRecord]]:
        """By site and then by model, for the current round."""
        found: dict[str, dict[str, EvaluationRecord]] = {}
        for client, model, number, loss, recall, metrics, examples in self.query(
            "SELECT * FROM conclusions WHERE round = ? ORDER BY client", self.fact("head")
        ):
            record = EvaluationRecord(number, client, loss, json.loads(recall), json.loads(metrics), examples)
            found.setdefault(client, {})[model] = record
        return found

    def set_summary(self, site: str, content: str) -> None:
        self.change("REPLACE INTO summaries VALUES (?, ?)", site, content)

    def summaries(self) -> dict[str, str]:
        """Of the sites that are admitted, as JSON."""
        rows = self.query(
            "SELECT * FROM summaries WHERE client IN (SELECT site FROM tokens WHERE live) ORDER BY client"
        )
        return dict(map(tuple, rows))
