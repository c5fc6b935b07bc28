"""The ledger: the federation's record of sites, rounds, verdicts and operator actions."""

import json
from collections.abc import Mapping

from coward.tasks.spec import TaskSpec
from coward_proto import FIRST_STUDY
from coward_server.storage.ledger.evaluations import EvaluationLedger
from coward_server.storage.ledger.rounds import RoundLedger
from coward_server.storage.ledger.sites import SiteLedger
from coward_server.storage.ledger.withdrawals import WithdrawalLedger


class Ledger(SiteLedger, RoundLedger, EvaluationLedger, WithdrawalLedger):
    def task_spec(self) -> TaskSpec:
        """Without its details, which `Folder.task_spec` adds."""
        return TaskSpec(**self.fact("subject"))

    def study(self) -> str:
        return str(self.fact("study") or FIRST_STUDY)

    def note_settings(self, settings: Mapping[str, object], defaults: Mapping[str, object]) -> dict[str, str]:
        """Records each setting in the file that differs from when this was last called, and returns those, by key."""
        return self._note("settings", "settings", settings, defaults)

    def note_in_force(self, settings: Mapping[str, object], defaults: Mapping[str, object]) -> list[str]:
        """The same for the settings that a server goes by."""
        return list(self._note("in_force", "in force", settings, defaults).values())

    def _note(
        self, fact: str, action: str, settings: Mapping[str, object], defaults: Mapping[str, object]
    ) -> dict[str, str]:
        with self.transaction():
            known = self.fact(fact)
            before = {**defaults, **(settings if known is None else known)}
            changes = {
                key: f"{key}: {json.dumps(before.get(key))} -> {json.dumps(settings.get(key))}"
                for key in {**settings, **before}
                if before.get(key) != settings.get(key)
            }
            for change in changes.values():
                self.record(action, change)
            if settings != known:
                self.set_fact(fact, settings)
        return changes
