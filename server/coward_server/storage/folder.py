"""A federation's folder: where each thing is kept, and who may use it."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from coward.errors import CowardError, InputError, check_names
from coward.io import atomic
from coward.tasks.spec import TaskSpec
from coward_server.config import toml
from coward_server.config.settings import FIXED, Settings
from coward_server.storage.ledger import Ledger
from coward_server.storage.migrations import migrate

KEY_BYTES = 32


class Folder:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        self.settings_file = self.root / "federation.toml"
        self.key_file = self.root / "key"
        self.tls = self.root / "tls"
        self.checkpoints = self.root / "checkpoints"
        self.details_file = self.root / "task.json"
        self.bases = self.root / "bases"
        self.contributions = self.root / "contributions"
        self.open_round = self.root / "open"
        self.spool = self.open_round / "uploads"
        self.ledger = Ledger(self.root / "ledger.sqlite")
        self._lock = self.root / "lock"

    @classmethod
    def open(cls, root: str | Path) -> Self:
        folder = cls(root)
        if not folder.ledger.file.is_file():
            if folder.settings_file.is_file():
                raise InputError(f"{folder.ledger.file} is missing; restore the folder from a backup")
            raise InputError(f"{root} is not a federation's folder; make one with `coward init`")
        migrate(folder.ledger)
        return folder

    def parts(self) -> list[Path]:
        stored = [self.settings_file, self.key_file, self.tls, self.checkpoints, self.ledger.file]
        return [*stored, self.details_file, self.bases, self.contributions, self.open_round, self._lock]

    def owns(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(part.resolve()) for part in self.parts())

    def settings(self) -> Settings:
        settings = toml.load(self.settings_file)
        self.check_fixed(settings)
        return settings

    def task_spec(self) -> TaskSpec:
        details = {}
        if digest := self.ledger.fact("details_sha256"):
            if not atomic.matches(self.details_file, digest):
                raise InputError(f"{self.details_file} is missing or has been changed; restore it from a backup")
            details = json.loads(self.details_file.read_bytes())
        noted = self.ledger.fact("settings") or {}  # these two may be settled after init
        labels = {
            key.removeprefix("labels."): texts for key, texts in noted.items() if key.startswith("labels.") and texts
        }
        details.pop("labels", None)
        details |= {
            key: value for key, value in (("labels", labels), ("pixel_range", noted.get("pixel_range"))) if value
        }
        return replace(self.ledger.task_spec(), details=details)

    def check_fixed(self, settings: Settings) -> None:
        spec, fixed = self.ledger.task_spec(), self.ledger.fact("fixed") or {}
        settings.training.check_classes(len(spec.classes))
        check_names("class", settings.labels, spec.classes)
        for key in FIXED:
            settled = fixed.get(key, Settings.model_fields[key].default)
            if key == "pixel_range":
                settled = settled or (self.ledger.fact("settings") or {}).get(key) or settings.pixel_range
            if getattr(settings, key) != settled:
                raise InputError(f"{key} cannot change after init; make a new federation, not {self.root}")
        if settings.task != spec.task or settings.model not in (None, spec.model):
            made = spec.task + (f" with {spec.model}" if spec.model else "")
            raise InputError(f"task and model cannot change: {self.root} was made for {made}")
        if settings.classes not in (None, spec.classes) or settings.image_size not in (
            None,
            spec.input_shape[1:],
        ):
            raise InputError(f"classes and image_size cannot change after init; make a new federation, not {self.root}")

    def key(self) -> bytes:
        key = self.key_file.read_bytes()
        if len(key) != KEY_BYTES:
            raise InputError(f"{self.key_file} is damaged; restore it from a backup")
        return key

    def locate(self, path: str) -> Path:
        """A path from the settings. A relative one starts at this folder."""
        return self.root / Path(path).expanduser()

    def clear_spool(self) -> None:
        """Drops the uploads, and what a crash left half written. After a restart, sites send theirs again."""
        self.open_round.mkdir(0o700, exist_ok=True)
        self.spool.mkdir(exist_ok=True)
        for file in [*self.spool.iterdir(), *self.open_round.glob(".*")]:
            file.unlink(missing_ok=True)

    @contextmanager
    def held(self) -> Iterator[None]:
        """The sole right to change the model. The system releases it when its process dies."""
        try:
            # The file stays, so that all who wait lock the same one. Nor may a marker file, which would outlive a kill,
            # stand in for flock. The time-out is for `is_held`, which takes the lock for an instant.
            lock = FileLock(self._lock, preserve_lock_file=True).acquire(timeout=0.5)
        except Timeout:
            raise CowardError(f"a server is already running on {self.root}; stop it first") from None
        with lock:
            yield

    def is_held(self) -> bool:
        """Only reads. A `FileLock` would create the file, need the right to write it, and keep other askers out."""
        try:
            with self._lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False
