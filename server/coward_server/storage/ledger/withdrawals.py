"""Whose updates a model holds, and whose were taken out of it."""

from collections.abc import Collection, Mapping

from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import Holding

_HOLDINGS = """
WITH RECURSIVE line(number) AS (
    SELECT ? UNION ALL SELECT parent FROM rounds JOIN line USING (number) WHERE parent NOT NULL
), doubts AS (
    SELECT site AS client, max(round) AS doubted_in FROM events JOIN sites ON name = site
    WHERE action = 'doubt' AND round > released_in GROUP BY site
), added AS (
    SELECT client, count(*) AS updates, min(round) AS first, max(round) AS last,
        count(*) FILTER (WHERE round <= doubted_in) AS doubted
    FROM verdicts LEFT JOIN doubts USING (client) WHERE aggregated AND round IN line GROUP BY client
), taken AS (
    SELECT client, sum(updates) AS updates, max(round) AS last FROM withdrawals WHERE round IN line GROUP BY client
)
SELECT client, added.updates - ifnull(taken.updates, 0), first, taken.last > max(added.last, released_in),
    doubted > ifnull(taken.updates, 0)
FROM added LEFT JOIN taken USING (client) JOIN sites ON name = client
"""


class WithdrawalLedger(Database):
    def holdings(self, number: int | None = None) -> dict[str, Holding]:
        """In round `number`'s model, or the current one, for each site of which an update was ever aggregated."""
        return {
            client: Holding(in_model=count, first_round=first, withdrawn=bool(withdrawn), doubted=bool(doubted))
            for client, count, first, withdrawn, doubted in self.query(
                _HOLDINGS, self.fact("head") if number is None else number
            )
        }

    def rounds_in_model(self, name: str) -> list[int]:
        """Those whose update by this site the current model holds. A withdrawal takes the latest ones before it."""
        held: list[int] = []
        for number, taken in self.query(
            "SELECT round, updates FROM (SELECT round, 0 AS updates FROM verdicts WHERE client = ?1 AND aggregated "
            "UNION ALL SELECT round, updates FROM withdrawals WHERE client = ?1) "
            "JOIN rounds ON number = round WHERE NOT undone ORDER BY round",
            name,
        ):
            held = held[:-taken] if taken else [*held, number]
        return held

    def withdrawable(self) -> dict[str, int]:
        """How many of each site's updates in the current model are in its sum."""
        return self.fact("sums") or {}

    def set_withdrawable(self, counts: Mapping[str, int]) -> None:
        self.set_fact("sums", counts)

    def withdrawing(self) -> set[str]:
        """The sites that the operator has asked to withdraw, where no round has done so yet."""
        return {row[0] for row in self.query("SELECT name FROM sites WHERE withdrawing")}

    def ask_to_withdraw(self, name: str, reason: str) -> None:
        with self.transaction():
            self.change("UPDATE sites SET quarantined = 1, withdrawing = 1 WHERE name = ?", name)
            self.record("withdraw", reason, site=name)

    def add_withdrawals(self, number: int, withdrawn: Mapping[str, int], asked: Collection[str]) -> None:
        """Part of committing round `number`, which has dealt with the requests for the `asked` sites."""
        with self.transaction():
            for name, count in sorted(withdrawn.items()):
                self.change("INSERT INTO withdrawals VALUES (?, ?, ?)", number, name, count)
                by = "the operator" if name in asked else "the defence"
                self.record("withdrawn", f"{count} of its updates were taken out of the model, by {by}", site=name)
            for name in asked:
                self.change("UPDATE sites SET withdrawing = 0 WHERE name = ?", name)
