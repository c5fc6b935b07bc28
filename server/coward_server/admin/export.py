"""Writing a committed model out: for the operator, or for the sites once the rounds are over."""

import json
import shutil
from concurrent.futures import Future
from pathlib import Path
from threading import Thread

from coward.errors import InputError
from coward.io import atomic
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder


def export(
    folder: Folder, file: Path, number: int | None = None, *, raw: bool = False, data: Path | None = None
) -> tuple[int, str]:
    """Writes a round's model, by default the current one. Returns that round's number, and a word on the watermark."""
    checkpoints = Checkpoints(folder)
    record = checkpoints.find(number)
    checkpoints.verify(record, guard=False)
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
    return record.number, note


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
    """Made once, when the first site asks for it. Used on the event loop alone."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._file: Future[Path] | None = None

    def file(self) -> "Future[Path]":
        if self._file is None:
            self._file = Future()
            Thread(target=self._make, args=(self._file,), name="final model", daemon=True).start()
        return self._file

    def _make(self, result: "Future[Path]") -> None:
        file = self._folder.open_round / "final.safetensors"
        try:
            _write_clean(self._folder, self._folder.ledger.head().number, file)
            result.set_result(file)
        except Exception as error:
            result.set_exception(error)
