"""The operator's actions on the federation as a whole."""

from collections.abc import Iterable

from coward import files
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
