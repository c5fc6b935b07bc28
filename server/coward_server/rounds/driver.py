"""The round driver: runs the rounds that are left, and commits each one whole."""

import logging
import time
from collections.abc import Callable, Container
from typing import Any

from coward.defence import Defence
from coward.io.wording import name_some
from coward.rounds import RoundResult, Scoring, run_round
from coward_server.config.in_force import InForce
from coward_server.metrics import Meter
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.commit import Committer
from coward_server.rounds.inspector import Inspector
from coward_server.rounds.remote import RemoteSites
from coward_server.rounds.selection import CalledOff
from coward_server.rounds.uploads import RoundUploads
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OUTCOMES, RoundRecord, VerdictRecord
from coward_server.survey import brief, read_survey

log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self,
        folder: Folder,
        in_force: InForce,
        inspector: Inspector,
        committer: Committer,
        clients: ClientManager,
        meter: Meter,
    ) -> None:
        self._folder = folder
        self._ledger = folder.ledger
        self._committer = committer
        self._in_force = in_force
        self._inspector = inspector
        self._clients = clients
        self._meter = meter
        self._summaries: dict[str, str] = {}

    def run(self, scoring: Callable[[Defence], Scoring] = Scoring) -> None:
        """Until the last round is committed, and no withdrawal that the operator asked for is left to do."""
        earliest = 0.0
        while True:
            self._in_force.refresh()
            number = self._ledger.last_round() + 1
            self._clients.rounds = self._committer.last_round()
            if number <= self._clients.rounds:
                self._clients.doing = f"round {number}: keeping the pace"
                time.sleep(max(0.0, earliest - time.monotonic()))
                try:
                    earliest = self._round(number, scoring) + self._in_force.settings.pace_seconds
                except CalledOff:
                    log.info("round %d is called off, as it is now past the last", number)
                    self._clients.close()
                    self._clients.trouble = {}
                    self._folder.clear_spool()
            elif not self._committer.withdraw():
                return

    def _round(self, number: int, scoring: Callable[[Defence], Scoring]) -> float:
        """Returns when it began, on the monotonic clock."""
        inspector = self._inspector
        sites = RemoteSites(self._folder, self._in_force, self._clients, inspector, number)
        settings, began = self._in_force.settings, time.monotonic()
        self._clients.rounds = max(number, self._committer.last_round())
        self._report_survey()

        result = run_round(
            inspector.defence, inspector.state, sites, observe_only=settings.observe_only, scoring=scoring
        )

        self._clients.doing, start = f"round {number}: committing", time.perf_counter()
        verdicts = verdict_records(sites.collection, result, sites.quarantined, self._ledger.admitted())
        record = self._committer.commit(result, verdicts, sites.collection.uploads, asked=sites.withdrawing)
        self._clients.condition, self._clients.trouble = result.condition, {}
        self._meter.observe(result.seconds | {"commit": time.perf_counter() - start})
        self._report(record, verdicts)
        self._folder.clear_spool()
        return began

    def _report_survey(self) -> None:
        if (summaries := self._ledger.summaries()) != self._summaries:
            self._summaries = summaries
            for line in brief(read_survey(self._folder).findings):
                log.warning("survey: %s", line)

    def _report(self, record: RoundRecord, verdicts: list[VerdictRecord]) -> None:
        groups = {
            outcome: [verdict.client for verdict in verdicts if verdict.outcome == outcome] for outcome in OUTCOMES
        }
        parts = [f"{len(groups.pop('accepted'))} accepted"]
        parts += [f"{outcome}: {name_some(sites)}" for outcome, sites in groups.items() if sites]
        if record.accuracy is not None:
            parts.append(f"accuracy {record.accuracy:.1%}")
        if record.defence_state in ("calibrating", "weak"):
            parts.append("the watermark is weak" if record.defence_state == "weak" else "still calibrating")
        if record.healing:
            parts.append(f"healing for {record.healing} more")
        log.info("round %d of %d: %s", record.number, self._committer.last_round(), "; ".join(parts))
        for verdict in verdicts:
            if verdict.outcome in ("flagged", "refused"):
                log.warning("%s %s: %s", verdict.outcome, verdict.client, verdict.reason)


def verdict_records(
    collection: RoundUploads, result: RoundResult, quarantined: Container[str], admitted: Container[str]
) -> list[VerdictRecord]:
    """One outcome for each site that was chosen."""
    records = []
    for site in sorted(collection.chosen):
        found: dict[str, Any]
        if verdict := result.verdicts.get(site):
            outcome = "quarantined" if site in quarantined else "flagged" if verdict.flagged else "accepted"
            found = vars(verdict) | {"aggregated": site in result.aggregated}
            del found["unusable"]
            if outcome == "accepted" and site not in result.aggregated:
                outcome, found["reason"] = "empty", "the site reported no examples, so its update was not used"
        elif site in collection.refusals:
            outcome, found = "refused", {"reason": collection.refusals[site]}
        else:
            outcome, found = "missing", {"reason": "no upload by the deadline" if site in admitted else "revoked"}
        records.append(VerdictRecord(round=collection.number, client=site, outcome=outcome, **found))
    return records
