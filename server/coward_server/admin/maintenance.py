"""The operator's actions on the federation as a whole."""

from collections.abc import Iterable

from coward.io import atomic
from coward_server.config import toml
from coward_server.config.in_force import DEFAULTS, when_applied
from coward_server.config.settings import Settings
from coward_server.rounds.best import note_best
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord


def change_settings(folder: Folder, assignments: Iterable[str]) -> list[str]:
    """Edits `federation.toml`, if the result is valid, and returns what changed."""
    document = toml.read(folder.settings_file)
    toml.assign(document, assignments)
    settings = Settings.check(document.unwrap())
    folder.check_fixed(settings)
    toml.check_usable(settings, folder.root)
    with folder.ledger.transaction():  # a running server notes the same change, after this
        atomic.write(folder.settings_file, document.as_string().encode(), atomic.PUBLIC)
        changes = folder.ledger.note_settings(settings.flat(), DEFAULTS)
    serving = folder.is_held()
    return [
        f"{change}; the running server takes it up {when_applied(key)}" if serving else change
        for key, change in changes.items()
    ]


def roll_back(folder: Folder, number: int, reason: str = "") -> None:
    """Makes round `number`'s model and guard history current again. Access and quarantine stay as they are."""
    checkpoints = Checkpoints(folder)
    record = checkpoints.find(number)
    with folder.held():
        checkpoints.verify(record)
        summed = _withdrawable(folder, record)
        with folder.ledger.transaction():
            folder.ledger.roll_back(number, reason)
            folder.ledger.set_withdrawable(summed)
            note_best(folder)


def _withdrawable(folder: Folder, record: RoundRecord) -> dict[str, int]:
    from safetensors.torch import load_file

    from coward.defence.withdrawal import saved_sums

    sums = saved_sums(load_file(Checkpoints(folder).guard_file(record.number))) if record.guard_sha256 else {}
    return {site: item.updates for site, item in sums.items() if (folder.contributions / item.file).exists()}
