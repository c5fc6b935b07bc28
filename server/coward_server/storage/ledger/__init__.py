"""The ledger: the federation's record of sites, rounds, verdicts and operator actions."""

import json
from collections.abc import Mapping

from coward_server.storage.ledger.evaluations import EvaluationLedger
from coward_server.storage.ledger.records import TaskSpec
from coward_server.storage.ledger.rounds import RoundLedger
from coward_server.storage.ledger.sites import SiteLedger
from coward_server.storage.ledger.withdrawals import WithdrawalLedger


class Ledger(SiteLedger, RoundLedger, EvaluationLedger, WithdrawalLedger):
    def task_spec(self) -> TaskSpec:
        return TaskSpec(**self.fact("subject"))

    def note_settings(self, settings: Mapping[str, object]) -> list[str]:
        """Records each setting that differs from when this was last called, and returns those changes."""
        with self.transaction():
            before = self.fact("settings") or {}
            changes = [
                f"{key}: {json.dumps(before[key])} -> {json.dumps(value)}"
                for key, value in settings.items()
                if before.get(key, value) != value
            ]
            for change in changes:
                self.record("settings", change)
            self.set_fact("settings", settings)
        return changes
