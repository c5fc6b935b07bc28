"""The round driver: runs the rounds that are left, and commits each one whole."""

import logging
import time
from collections.abc import Callable, Container
from typing import Any

from coward.defence import Defence
from coward.rounds import RoundResult, Scoring, run_round
from coward.states import storage
from coward_server.config.settings import Settings
from coward_server.metrics import Meter
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.inspector import Inspector
from coward_server.rounds.remote import RemoteSites
from coward_server.rounds.selection import name_some
from coward_server.rounds.uploads import RoundUploads
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.doubts import record_doubts, standing_advice
from coward_server.storage.flagged_updates import FlaggedUpdates
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.database import now
from coward_server.storage.ledger.records import OUTCOMES, RoundRecord, VerdictRecord

log = logging.getLogger(__name__)


class Driver:
    def __init__(
        self, folder: Folder, settings: Settings, inspector: Inspector, clients: ClientManager, meter: Meter
    ) -> None:
        self._folder = folder
        self._ledger = folder.ledger
        self._checkpoints = Checkpoints(folder)
        self._settings = settings
        self._inspector = inspector
        self._clients = clients
        self._meter = meter

    def run(self, scoring: Callable[[Defence], Scoring] = Scoring) -> None:
        settings, inspector, earliest = self._settings, self._inspector, 0.0
        for number in range(self._ledger.last_round() + 1, settings.rounds + 1):
            self._clients.doing = f"round {number}: keeping the pace"
            time.sleep(max(0.0, earliest - time.monotonic()))
            sites = RemoteSites(self._folder, settings, self._clients, inspector.defence, number)
            earliest = time.monotonic() + settings.pace_seconds

            result = run_round(
                inspector.defence, inspector.state, sites, observe_only=settings.observe_only, scoring=scoring
            )

            self._clients.doing, start = f"round {number}: committing", time.perf_counter()
            verdicts = verdict_records(sites.collection, result, sites.quarantined, self._ledger.admitted())
            record = self._commit(number, result, verdicts, sites.collection)
            FlaggedUpdates(self._folder).keep(sites.collection, [item.client for item in verdicts if item.flagged])
            inspector.state, self._clients.condition = result.state, result.condition
            self._meter.observe(result.seconds | {"commit": time.perf_counter() - start})
            self._report(record, verdicts)
            if result.doubts:
                log.warning("%s", standing_advice(self._ledger))
            self._folder.clear_spool()
            self._checkpoints.prune(settings.keep_checkpoints)

    def _commit(
        self, number: int, result: RoundResult, verdicts: list[VerdictRecord], collection: RoundUploads
    ) -> RoundRecord:
        """The files go first. Until the ledger's one transaction names them, a restart takes no notice of them."""
        defence = self._inspector.defence
        record = RoundRecord(
            number=number,
            parent=self._ledger.head().number,
            model_sha256=storage.save(result.state, self._checkpoints.model_file(number)),
            guard_sha256=storage.save(defence.state_dict(), self._checkpoints.guard_file(number)),
            defence=self._settings.defence,
            defence_state=result.condition,
            watermark_strength=defence.watermark_strength,
            accuracy=self._inspector.accuracy(result.state),
            committed_at=now(),
        )
        with self._ledger.transaction():
            self._ledger.commit(record, verdicts)
            record_doubts(self._ledger, result.doubts)
            self._ledger.add_evaluations(item.evaluation for item in collection.uploads.values() if item.evaluation)
            self._quarantine_repeaters([verdict.client for verdict in verdicts if verdict.outcome == "flagged"])
        return record

    def _quarantine_repeaters(self, flagged: list[str]) -> None:
        rule = self._settings.quarantine
        for site in flagged if rule.flags and not self._settings.observe_only else ():
            if (flags := self._ledger.recent_flags(site, rule.rounds)) >= rule.flags:
                reason = f"{flags} flags in its latest {rule.rounds} rounds"
                self._ledger.quarantine(site, reason)
                log.warning("%s is in quarantine after %s; `coward release` ends it", site, reason)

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
        log.info("round %d of %d: %s", record.number, self._settings.rounds, "; ".join(parts))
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
        elif site in collection.refusals:
            outcome, found = "refused", {"reason": collection.refusals[site]}
        else:
            outcome, found = "missing", {"reason": "no upload by the deadline" if site in admitted else "revoked"}
        records.append(VerdictRecord(round=collection.number, client=site, outcome=outcome, **found))
    return records
