"""Writing a committed model out: for the operator, or for the sites once the rounds are over."""

import json
import shutil
from concurrent.futures import Future
from pathlib import Path
from threading import Thread

from coward.errors import CowardError, InputError
from coward.io import atomic
from coward_server.admin.assurance import advise, describe_protection
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord


def export(
    folder: Folder,
    file: Path,
    number: int | None = None,
    *,
    raw: bool = False,
    data: Path | None = None,
    unhealed: bool = False,
) -> tuple[int, list[str]]:
    """Writes a round's model, by default the current one. Returns that round's number, and what to say of the model."""
    checkpoints = Checkpoints(folder)
    record = checkpoints.find(number)
    checkpoints.verify(record, guard=False)
    if number is None and not unhealed:
        _check_healed(folder, record)
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, such as model.safetensors")
    if folder.owns(file):
        raise InputError(f"{file} is part of the federation; choose another name")
    file.parent.mkdir(parents=True, exist_ok=True)
    if raw:
        with atomic.replacing(file, atomic.PUBLIC) as part:
            shutil.copyfile(checkpoints.model_file(record.number), part)
        note = "These are the committed bytes, with any watermark."
    else:
        note = _write_clean(folder, record.number, file, data)
    folder.ledger.record("export", f"round {record.number}" + (", raw" if raw else ""))
    notes = [note, f"Protection: {describe_protection(record)}."]
    if record.healing:
        notes.append(f"Warning: the model needs {record.healing} more rounds to heal from a withdrawal.")
    if advice := advise(folder, record.number):
        notes.append(f"Warning: {advice}")
    return record.number, notes


def _check_healed(folder: Folder, record: RoundRecord) -> None:
    if asked := folder.ledger.withdrawing():
        raise CowardError(f"{', '.join(sorted(asked))} is yet to be withdrawn; let the server do so, or add --unhealed")
    if record.healing:
        raise CowardError(
            f"the model needs {record.healing} more rounds to heal from a withdrawal; serve up to round "
            f"{folder.ledger.last_round() + record.healing}, or add --unhealed"
        )


def _write_clean(folder: Folder, number: int, file: Path, data: Path | None = None) -> str:
    from coward.states import storage
    from coward_server.admin.cleaning import clean_state

    state, note = clean_state(folder, number, data)
    facts = {name: fact for name, fact in vars(folder.ledger.task_spec()).items() if fact is not None} | {
        "round": number
    }
    metadata = {name: fact if isinstance(fact, str) else json.dumps(fact) for name, fact in facts.items()}
    storage.save(state, file, metadata=metadata | {"format": "pt"}, mode=atomic.PUBLIC)
    return note


class FinalModel:
    """Made when the first site asks for it. Used on the event loop alone."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._file: Future[Path] | None = None
        self._number = 0

    def file(self) -> "Future[Path]":
        if self._file is None or self._number != self._folder.ledger.head().number:
            self._file, self._number = Future(), self._folder.ledger.head().number
            Thread(target=self._make, args=(self._file,), name="final model", daemon=True).start()
        return self._file

    def _make(self, result: "Future[Path]") -> None:
        file = self._folder.open_round / "final.safetensors"
        try:
            _check_healed(self._folder, head := self._folder.ledger.head())
            _write_clean(self._folder, head.number, file)
            result.set_result(file)
        except Exception as error:
            result.set_exception(error)
