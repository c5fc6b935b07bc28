"""`coward init`: making a federation's folder."""

import secrets
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coward.errors import InputError
from coward.io import atomic
from coward.tasks.datasets import DATA_SETS, DEFAULT_MODEL
from coward_proto.address import Address
from coward_proto.tensors import MalformedStream, layout_of
from coward_server.config import toml
from coward_server.config.settings import Settings
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import KEY_BYTES, Folder
from coward_server.storage.ledger.database import now
from coward_server.storage.ledger.records import RoundRecord, TaskSpec
from coward_server.tls.authority import Authority

if TYPE_CHECKING:
    from coward.states import State


def create(root: str | Path, task: str, assignments: Iterable[str] = (), *, key: bytes | None = None) -> Folder:
    """A new federation in `root`, with `KEY=VALUE` settings. `key` is for runs that must be repeatable."""
    folder = Folder(root)
    _check_vacant(folder)
    settings = _settings(task, assignments)
    spec, state = _first_model(settings)
    folder.root.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves nothing that looks like a federation.
    with tempfile.TemporaryDirectory(dir=folder.root, prefix=".init-") as aside:
        staged = Folder(aside)
        _build(staged, settings, spec, state, key or secrets.token_bytes(KEY_BYTES))
        _check_vacant(folder)
        # A folder goes first, as it cannot be renamed over another init's.
        # The ledger, which commands look for, goes last.
        for entry in sorted(staged.root.iterdir(), key=lambda entry: (entry.is_file(), entry == staged.ledger.file)):
            entry.rename(folder.root / entry.name)
    atomic.sync(folder.root)
    return folder


def _check_vacant(folder: Folder) -> None:
    if folder.root.exists() and not folder.root.is_dir():
        raise InputError(f"{folder.root} is a file; name a folder")
    if folder.ledger.file.exists() or folder.settings_file.exists():
        raise InputError(f"{folder.root} already holds a federation; choose another folder")
    for path in folder.parts():
        if path.exists():
            raise InputError(f"{path} already exists, and a federation needs that name; choose another folder")


def _settings(task: str, assignments: Iterable[str]) -> Settings:
    table: dict[str, Any] = {"task": task}
    if task in DATA_SETS:
        table |= {"model": DEFAULT_MODEL, "training": {"augmentation": DATA_SETS[task].augmentation}}
    toml.assign(table, assignments)
    settings = Settings.check(table)
    toml.check_paths(settings, Path())
    return settings


def _first_model(settings: Settings) -> tuple[TaskSpec, "State"]:
    # These load torch: only now, so that a wrong setting is refused at once.
    from coward.states import check_values
    from coward.tasks.loading import load_task

    task = load_task(settings.task, settings.model, classes=settings.classes, image_size=settings.image_size)
    state = task.first_state(settings.seed, Path(settings.initial_weights) if settings.initial_weights else None)
    check_values(state)
    shape, classes = list(task.input_shape), list(task.classes)
    model = settings.model or (DEFAULT_MODEL if settings.task in DATA_SETS else None)
    return TaskSpec(task=settings.task, model=model, input_shape=shape, classes=classes), state


def _build(folder: Folder, settings: Settings, spec: TaskSpec, state: "State", key: bytes) -> None:
    from coward.states import storage

    atomic.write(folder.settings_file, toml.render(settings).encode(), atomic.PUBLIC)
    atomic.write(folder.key_file, key)
    authority = Authority(folder.tls)
    authority.create()
    authority.issue_server([Address.parse(settings.address).host])
    folder.checkpoints.mkdir(0o700)
    model_file = Checkpoints(folder).model_file(0)
    digest = storage.save(state, model_file)
    try:
        layout_of(model_file)
    except MalformedStream as error:
        raise InputError(f"the model cannot be federated: {error}") from None
    folder.ledger.create()
    with folder.ledger.transaction():
        folder.ledger.set_fact("subject", asdict(spec))
        folder.ledger.commit(RoundRecord(number=0, parent=None, committed_at=now(), model_sha256=digest))
        folder.ledger.note_settings(settings.flat())
        folder.ledger.record("init", f"task {settings.task}, defence {settings.defence}")
