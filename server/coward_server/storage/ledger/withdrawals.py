"""Whose updates a model holds, and whose were taken out of it."""

import sys
from collections.abc import Collection, Mapping

from coward_server.storage.ledger.database import Database
from coward_server.storage.ledger.records import Holding
from coward_server.storage.ledger.rounds import LINE

_ADDED = """SELECT client, count(*) AS updates, min(round) AS first, max(round) AS last FROM verdicts
    WHERE aggregated AND round IN line GROUP BY client"""
_TALLIED = """SELECT client, sum(standing) AS updates, min(first) AS first, max(last) AS last FROM tallies
    WHERE aggregated AND standing GROUP BY client"""
_HOLDINGS = """
{line}, added AS ({added}), taken AS (
    SELECT client, sum(updates) AS updates, max(round) AS last FROM withdrawals WHERE {in_line} GROUP BY client
), doubts AS (
    SELECT client, max(round) AS doubted_in FROM (
        SELECT site AS client, round FROM events JOIN sites ON name = site
        WHERE action = 'doubt' AND round > released_in
        UNION ALL
        -- Withdrawals that this model has not had. A release after a rollback says that an undone one was a mistake.
        SELECT client, round FROM withdrawals JOIN sites ON name = client JOIN rounds ON number = round
        WHERE NOT ({in_line}) AND NOT trusted AND NOT (undone AND EXISTS (
            SELECT 1 FROM events WHERE action = 'release' AND site = client
            AND id > (SELECT max(id) FROM events WHERE action = 'rollback')
        ))
    ) GROUP BY client
)
SELECT client, added.updates - ifnull(taken.updates, 0), first, taken.last > max(added.last, released_in),
    doubted_in NOT NULL AND added.updates - ifnull(taken.updates, 0) > (
        SELECT count(*) FROM verdicts WHERE client = added.client AND round > doubted_in AND aggregated AND {in_line}
    )
FROM added LEFT JOIN taken USING (client) LEFT JOIN doubts USING (client) JOIN sites ON name = client
"""
_OF_ANY_ROUND = _HOLDINGS.format(line=LINE, added=_ADDED, in_line="round IN line")
_OF_THE_HEAD = _HOLDINGS.format(
    line="WITH head AS (SELECT ?)", added=_TALLIED, in_line="NOT (SELECT undone FROM rounds WHERE number = round)"
)


class WithdrawalLedger(Database):
    def holdings(self, number: int | None = None) -> dict[str, Holding]:
        """In round `number`'s model, or the current one, for each site of which an update was ever aggregated."""
        with self.transaction(write=False):
            rows = self.query(_OF_THE_HEAD if number in (None, self.fact("head")) else _OF_ANY_ROUND, number)
        return {
            client: Holding(in_model=count, first_round=first, withdrawn=bool(withdrawn), doubted=bool(doubted))
            for client, count, first, withdrawn, doubted in rows
        }

    def withdrawals(self) -> list[tuple[int, str, int]]:
        """The round, the site and the count of updates, for each that stands."""
        rows = self.query(
            "SELECT round, client, updates FROM withdrawals CROSS JOIN rounds ON number = round "
            "WHERE NOT undone ORDER BY 1, 2"
        )
        return [(number, client, count) for number, client, count in rows]

    def spoilt_rounds(self) -> list[range]:
        """Those whose model holds updates of a site that was withdrawn, is to be, or is in doubt."""
        holdings, asked, spans = self.holdings(), self.withdrawing(), []
        starts = {site: holding.first_round or 0 for site, holding in holdings.items()}
        for number, site, _ in self.withdrawals():
            spans.append(range(starts.get(site, 0), number))
            later = self.query(
                "SELECT round FROM verdicts WHERE client = ? AND round > ? AND aggregated ORDER BY round LIMIT 1",
                site,
                number,
            )
            starts[site] = later[0][0] if later else holdings[site].first_round or 0
        for site, holding in holdings.items():
            if holding.in_model and (holding.doubted or holding.withdrawn or site in asked):
                spans.append(range(starts[site], sys.maxsize))
        return spans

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
            self.change("UPDATE sites SET quarantined = 1, withdrawing = 1, trusted = 0 WHERE name = ?", name)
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
