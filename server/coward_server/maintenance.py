"""The operator's actions on the federation as a whole."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from coward import files
from coward.errors import InputError
from coward_server import settings_file
from coward_server.checkpoints import Checkpoints
from coward_server.folder import Folder
from coward_server.settings import Settings


def change_settings(folder: Folder, assignments: Iterable[str]) -> list[str]:
    """Edits `federation.toml`, if the result is valid, and returns what changed."""
    document = settings_file.read(folder.settings_file)
    settings_file.assign(document, assignments)
    settings = Settings.check(document.unwrap())
    folder.check_fixed(settings)
    settings_file.check_paths(settings, folder.root)
    files.write(folder.settings_file, document.as_string().encode(), files.PUBLIC)
    return folder.ledger.note_settings(settings.flat())


def roll_back(folder: Folder, number: int, reason: str = "") -> None:
    """Makes round `number`'s model and guard history current again. Access and quarantine stay as they are."""
    checkpoints = Checkpoints(folder)
    record = checkpoints.find(number)
    with folder.held():
        checkpoints.verify(record)
        folder.ledger.roll_back(number, reason)


def export(folder: Folder, file: Path, number: int | None = None, *, raw: bool = False) -> int:
    """Writes a round's model, by default the current one, and returns that round's number."""
    checkpoints = Checkpoints(folder)
    record = checkpoints.find(number)
    checkpoints.verify(record, guard=False)
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, such as model.safetensors")
    if folder.owns(file):
        raise InputError(f"{file} is part of the federation; choose another name")
    file.parent.mkdir(parents=True, exist_ok=True)
    source = checkpoints.model_file(record.number)
    if raw:
        with files.replacing(file, files.PUBLIC) as part:
            shutil.copyfile(source, part)
    else:
        from safetensors.torch import load_file

        from coward import tensor_files

        facts = vars(folder.ledger.subject()) | {"round": record.number}
        metadata = {
            name: fact if isinstance(fact, str) else json.dumps(fact)
            for name, fact in facts.items()
            if fact is not None
        }
        tensor_files.save(load_file(source), file, metadata=metadata | {"format": "pt"}, mode=files.PUBLIC)
    folder.ledger.record("export", f"round {record.number}" + (", raw" if raw else ""))
    return record.number
