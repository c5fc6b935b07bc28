"""The files of committed rounds. A file is real only once the ledger holds its digest.

A round's model file holds the shared tensors. The frozen ones are in a base, which rounds name by its digest.
"""

import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from coward.errors import CowardError, InputError
from coward.io import atomic
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord

if TYPE_CHECKING:
    from coward.states import State


class Checkpoints:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def model_file(self, number: int) -> Path:
        return self._folder.checkpoints / f"{number:06}.model.safetensors"

    def guard_file(self, number: int) -> Path:
        return self._folder.checkpoints / f"{number:06}.guard.safetensors"

    def base_file(self, digest: str) -> Path:
        return self._folder.bases / f"{digest}.safetensors"

    def head_file(self) -> Path:
        """The current model."""
        return self.model_file(self._folder.ledger.head().number)

    def files(self, number: int) -> tuple[Path, Path]:
        return self.model_file(number), self.guard_file(number)

    def kept(self) -> list[int]:
        """The rounds that still have their model, in order."""
        return sorted(int(file.name.partition(".")[0]) for file in self._folder.checkpoints.glob("[0-9]*.model.*"))

    def load(self, record: RoundRecord) -> "State":
        """The whole model. Its tensors are mapped from the files."""
        from safetensors.torch import load_file

        base = load_file(self.base_file(record.base_sha256)) if record.base_sha256 else {}
        return base | load_file(self.model_file(record.number))

    def store_base(self, base: "State") -> str | None:
        """Returns its digest, if there is anything in it."""
        from coward.states import storage

        if not base:
            return None
        self._folder.bases.mkdir(0o700, exist_ok=True)
        digest = storage.save(base, part := self._folder.bases / ".base.safetensors")
        part.replace(self.base_file(digest))
        atomic.sync(self._folder.bases)
        return digest

    def find(self, number: int | None) -> RoundRecord:
        """A round that the user names, or the current one."""
        ledger = self._folder.ledger
        if number is None:
            return ledger.head()
        last = ledger.last_round()
        if not 0 <= number <= last:
            raise InputError(f"there is no round {number}; the last committed round is {last}")
        if not self.model_file(number).exists():
            nearest = " and ".join(map(str, sorted(sorted(self.kept(), key=lambda kept: abs(kept - number))[:2])))
            raise InputError(
                f"round {number}'s checkpoint is gone, and the nearest are {nearest}; see keep_checkpoints"
            )
        return ledger.round(number)

    def verify(self, record: RoundRecord, *, guard: bool = True) -> None:
        if record.base_sha256 and not atomic.matches(file := self.base_file(record.base_sha256), record.base_sha256):
            raise CowardError(f"the base {file} is missing or differs from its digest; restore it from a backup")
        if damaged := self._damaged(record, guard=guard):
            rounds = reversed(self._folder.ledger.rounds())
            sound = next((other for other in rounds if not other.undone and not self._damaged(other, guard=True)), None)
            way = f", or run `coward rollback {self._folder.root} --round {sound.number}`" if sound else ""
            raise CowardError(f"the checkpoint {damaged} is missing or damaged; restore it from a backup{way}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Nothing is pruned meanwhile. The server does not wait: it prunes after a later round."""
        with self._locked(fcntl.LOCK_SH):
            yield

    def prune(self, keep: int, needed: Collection[int]) -> None:
        """Leaves the latest `keep` rounds, or all for 0, and the `needed` ones. Removes what a crash half wrote.

        Rounds that a rollback has undone stay only while there is room beside the others.
        """
        ledger = self._folder.ledger
        with ledger.transaction(write=False):
            last = ledger.last_round()
            records = [ledger.round(number) for number in self.kept() if keep and number <= last]
        latest = sorted(records, key=lambda record: (not record.undone, record.number))[-keep:]
        kept = {*needed, *(record.number for record in latest)}
        with suppress(BlockingIOError), self._locked(fcntl.LOCK_EX | fcntl.LOCK_NB):
            for file in self._folder.checkpoints.iterdir():
                number = file.name.partition(".")[0]
                is_old = keep and number.isdecimal() and int(number) <= last and int(number) not in kept
                if file.name.startswith(".") or is_old:
                    file.unlink()

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        handle = os.open(self._folder.checkpoints, os.O_RDONLY)
        try:
            fcntl.flock(handle, how)
            yield
        finally:
            os.close(handle)

    def _damaged(self, record: RoundRecord, *, guard: bool) -> Path | None:
        expected = {self.model_file(record.number): record.model_sha256}
        if guard and record.guard_sha256:
            expected[self.guard_file(record.number)] = record.guard_sha256
        return next((file for file, digest in expected.items() if not atomic.matches(file, digest)), None)
