"""`coward backup`: a copy of a federation's folder that is whole, even while the server runs."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from coward.errors import InputError
from coward.io import atomic
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder


def back_up(folder: Folder, target: Path) -> int:
    """Copies `folder` to the new folder `target`, and returns the last round in the copy.

    The open round is left out, and a server that resumes from the copy plants it again.
    """
    if target.exists():
        raise InputError(f"{target} already exists; name a new folder")
    if target.resolve().is_relative_to(folder.root.resolve()):
        raise InputError(f"{target} is inside the federation's folder; name a place outside it")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as aside:
        copy = Folder(Path(aside) / "copy")
        live = {folder.open_round, folder.contributions, folder.checkpoints}

        def changing(parent: str, names: list[str]) -> list[str]:
            paths = (Path(parent) / name for name in names)
            return [path.name for path in paths if path in live or path.name.startswith((".", folder.ledger.file.name))]

        shutil.copytree(folder.root, copy.root, ignore=changing)
        copy.checkpoints.mkdir(0o700)
        with Checkpoints(folder).reading():
            _copy_record(folder, copy)
        copy.ledger.set_open_round(None)
        Checkpoints(copy).verify(copy.ledger.head())
        for path in [*copy.root.rglob("*"), copy.root]:
            atomic.sync(path)
        last = copy.ledger.last_round()
        copy.root.rename(target)
    atomic.sync(target.parent)
    folder.ledger.record("backup", f"round {last}, to {target}")
    return last


def _copy_record(folder: Folder, copy: Folder) -> None:
    """The ledger, its checkpoints and the sums. These files never change, but sums may be pruned meanwhile."""
    source, destination = Checkpoints(folder), Checkpoints(copy)

    def copy_round(number: int) -> None:
        for file, place in zip(source.files(number), destination.files(number), strict=True):
            if not place.exists():
                with suppress(FileNotFoundError):
                    shutil.copy(file, place)

    done = folder.ledger.last_round()
    for number in (number for number in source.kept() if number <= done):
        copy_round(number)
    _copy_sums(folder, copy)
    # The server's next commit waits for this short last step, so the copy's ledger names no file that it lacks.
    with folder.ledger.transaction():
        for number in range(done + 1, folder.ledger.last_round() + 1):
            copy_round(number)
        _copy_sums(folder, copy)
        folder.ledger.copy_to(copy.ledger.file)


def _copy_sums(folder: Folder, copy: Folder) -> None:
    copy.contributions.mkdir(0o700, exist_ok=True)
    for file in folder.contributions.glob("[!.]*"):
        if not (place := copy.contributions / file.name).exists():
            with suppress(FileNotFoundError):
                shutil.copy2(file, place)
                if not atomic.matches(place, file.stem):
                    from coward.defence.withdrawal import damaged

                    raise damaged(file)
