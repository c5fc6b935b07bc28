"""The models that sites collect once the rounds are over: the final one, and for `compare` the first."""

from collections.abc import Collection
from concurrent.futures import Future
from pathlib import Path
from threading import Lock, Thread

from coward.exported.files import write_model
from coward.tasks.spec import TaskSpec
from coward_server.admin.cleaning import clean_state
from coward_server.admin.export import check_healed, validation_path
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord

Made = Future[tuple[Path, str]]
"""A file, with its digest."""


class FinalModel:
    """Made when the first site asks for it. Used on the event loop alone."""

    def __init__(self, folder: Folder, shared: Collection[str]) -> None:
        self._folder, self._shared = folder, shared
        self._made: dict[str, tuple[int, Made]] = {}
        self._cleaning = Lock()

    def file(self, *, first: bool) -> Made:
        ledger, name = self._folder.ledger, "first" if first else "final"
        record = ledger.round(0) if first else ledger.head()
        if name not in self._made or self._made[name][0] != record.number:
            self._made[name] = record.number, (made := Made())
            Thread(target=self._make, args=(made, record, name), name="final model", daemon=True).start()
        return self._made[name][1]

    def _make(self, made: Made, record: RoundRecord, name: str) -> None:
        folder = self._folder
        file = folder.open_round / f"{name}.safetensors"
        try:
            check_healed(folder, record)
            with self._cleaning:
                cleaned = clean_state(folder, record, validation_path(folder))[0]
            state = {name: item for name, item in cleaned.items() if name in self._shared}
            made.set_result(
                (file, write_model(file, TaskSpec(task="", input_shape=[], classes=[]), state, record.number))
            )
        except Exception as error:
            made.set_exception(error)
