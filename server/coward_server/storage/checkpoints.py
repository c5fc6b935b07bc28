"""The files of committed rounds. A file is real only once the ledger holds its digest."""

from pathlib import Path

from coward.errors import CowardError, InputError
from coward.io import atomic
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord


class Checkpoints:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def model_file(self, number: int) -> Path:
        return self._folder.checkpoints / f"{number:06}.model.safetensors"

    def guard_file(self, number: int) -> Path:
        return self._folder.checkpoints / f"{number:06}.guard.safetensors"

    def head_file(self) -> Path:
        """The current model."""
        return self.model_file(self._folder.ledger.head().number)

    def files(self, number: int) -> tuple[Path, Path]:
        return self.model_file(number), self.guard_file(number)

    def find(self, number: int | None) -> RoundRecord:
        """A round that the user names, or the current one."""
        ledger = self._folder.ledger
        if number is None:
            return ledger.head()
        last = ledger.last_round()
        if not 0 <= number <= last:
            raise InputError(f"there is no round {number}; the last committed round is {last}")
        if not self.model_file(number).exists():
            raise InputError(f"round {number}'s checkpoint is gone; keep_checkpoints sets how many are kept")
        return ledger.round(number)

    def verify(self, record: RoundRecord, *, guard: bool = True) -> None:
        if damaged := self._damaged(record, guard=guard):
            rounds = reversed(self._folder.ledger.rounds())
            sound = next((other for other in rounds if not other.undone and not self._damaged(other, guard=True)), None)
            way = f", or run `coward rollback {self._folder.root} --round {sound.number}`" if sound else ""
            raise CowardError(f"the checkpoint {damaged} is missing or damaged; restore it from a backup{way}")

    def prune(self, keep: int) -> None:
        """Leaves the latest `keep` rounds, or all for 0, and removes what a crash left half written."""
        last = self._folder.ledger.last_round()
        for file in self._folder.checkpoints.iterdir():
            number = file.name.partition(".")[0]
            if file.name.startswith(".") or (keep and number.isdecimal() and int(number) <= last - keep):
                file.unlink()

    def _damaged(self, record: RoundRecord, *, guard: bool) -> Path | None:
        expected = {self.model_file(record.number): record.model_sha256}
        if guard and record.guard_sha256:
            expected[self.guard_file(record.number)] = record.guard_sha256
        return next((file for file, digest in expected.items() if not atomic.matches(file, digest)), None)
