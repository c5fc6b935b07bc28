"""Making a round real, whole or not at all. A withdrawal that no round of training carries is a round of its own."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence

from coward.rounds import RoundResult
from coward.states import storage
from coward_server.admin.assurance import advise, needed_rounds
from coward_server.config.settings import Settings
from coward_server.rounds.best import last_round, note_best
from coward_server.rounds.class_mix import mix_offsets, with_mix
from coward_server.rounds.inspector import Inspector, withdrawable
from coward_server.rounds.uploads import Upload
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.database import now, version
from coward_server.storage.ledger.records import RoundRecord, VerdictRecord

log = logging.getLogger(__name__)


class Committer:
    """For the process that holds the folder."""

    def __init__(self, folder: Folder, settings: Callable[[], Settings], inspector: Inspector) -> None:
        self._folder = folder
        self._ledger = folder.ledger
        self._checkpoints = Checkpoints(folder)
        self._settings = settings
        self._inspector = inspector

    def last_round(self) -> int:
        """The last to be run, as things stand."""
        return last_round(self._ledger, self._settings())

    def is_finished(self) -> bool:
        return self._ledger.last_round() >= self.last_round()

    def commit(
        self,
        result: RoundResult,
        verdicts: Sequence[VerdictRecord] = (),
        uploads: Mapping[str, Upload] | None = None,
        *,
        asked: Collection[str],
    ) -> RoundRecord:
        """The files go first. Until the ledger's one transaction names them, a restart takes no notice of them."""
        inspector, ledger, number = self._inspector, self._ledger, self._ledger.last_round() + 1
        uploads = uploads or {}
        shares = {site: uploads[site].class_shares for site in result.aggregated}
        class_offsets = self._class_offsets(shares, result.withdrawn)
        defence, (metrics, recall) = inspector.defence, inspector.measure(with_mix(result.state, class_offsets))
        record = RoundRecord(
            number=number,
            parent=ledger.head().number,
            model_sha256=storage.save(result.state, self._checkpoints.model_file(number)),
            guard_sha256=storage.save(defence.state_dict(sums=False), self._checkpoints.guard_file(number)),
            defence=self._settings().defence,
            defence_state=result.condition,
            watermark_strength=defence.watermark_strength,
            accuracy=metrics.get("accuracy"),
            metrics=metrics,
            recall=recall,
            base_sha256=inspector.base_sha256,
            version=version(),
            healing=defence.healing,
            protection=result.protection,
            class_offsets=class_offsets,
            committed_at=now(),
        )
        doubted = sorted({doubt.site for doubt in result.doubts} - result.withdrawn.keys())
        with ledger.transaction():
            ledger.set_privacy({site: upload.privacy for site, upload in uploads.items()})
            ledger.commit(record, verdicts)
            ledger.add_evaluations(item.evaluation for item in uploads.values() if item.evaluation)
            ledger.set_class_shares(shares)
            ledger.add_withdrawals(number, result.withdrawn, asked)
            ledger.set_withdrawable(withdrawable(defence))
            for site in doubted:
                ledger.record("doubt", "the defence singled it out, and its updates are still in the model", site=site)
            self._quarantine_repeaters([verdict.client for verdict in verdicts if verdict.outcome == "flagged"])
            note_best(self._folder)
        inspector.state = result.state
        defence.prune()
        self._checkpoints.prune(self._settings().keep_checkpoints, needed_rounds(self._folder))
        for site, count in result.withdrawn.items():
            log.warning("withdrew %s: %d of its updates were taken out of the model", site, count)
        if (doubted or result.withdrawn) and (advice := advise(self._folder)):
            log.warning("%s", advice)
        return record

    def withdraw(self) -> bool:
        """Does what the operator has asked for, with no training. Returns whether that made a round."""
        if not (asked := self._ledger.withdrawing()):
            return False
        defence, state = self._inspector.defence, self._inspector.state
        withdrawn = {site: defence.sums[site].updates for site in sorted(asked & defence.sums.keys())}
        for site in withdrawn:
            state = defence.withdraw(site, state)
        if withdrawn:
            head = self._ledger.head()
            result = RoundResult(state, {}, frozenset(), defence.condition, {}, (), head.protection, withdrawn)
            self.commit(result, asked=asked)
        else:
            self._ledger.add_withdrawals(self._ledger.last_round(), {}, asked)
        return bool(withdrawn)

    def _class_offsets(
        self, reported: Mapping[str, list[float] | None], withdrawn: Collection[str]
    ) -> dict[str, list[float]]:
        """From the latest class shares of each site whose updates the new model holds."""
        held = {site for site, holding in self._ledger.holdings().items() if holding.in_model} | reported.keys()
        known = {**self._ledger.class_shares(), **reported}
        shares = [known.get(site) for site in sorted(held) if site not in withdrawn]
        return mix_offsets(self._inspector.network.prior_bias, self._settings().training, shares)

    def _quarantine_repeaters(self, flagged: list[str]) -> None:
        """The rule never shuts out most sites: they would more likely share a change than an attack.

        It passes over a trusted site, and one that is withdrawn, which stays flagged for some rounds even if honest.
        """
        rule = self._settings().quarantine
        if not (flagged and rule.flags) or self._settings().observe_only:
            return
        spared = {site for site, holding in self._ledger.holdings().items() if holding.withdrawn}
        spared |= self._ledger.trusted()
        for site in flagged:
            if site not in spared and (flags := self._ledger.recent_flags(site, rule.rounds)) >= rule.flags:
                held = [item.quarantined for item in self._ledger.sites().values() if not item.revoked]
                if 2 * (sum(held) + 1) > len(held):
                    log.warning("%s stays out of quarantine, which would then hold most sites", site)
                    continue
                reason = f"{flags} flags in its latest {rule.rounds} rounds"
                self._ledger.quarantine(site, reason)
                log.warning("%s is in quarantine after %s; `coward release` ends it", site, reason)
