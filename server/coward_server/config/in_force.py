"""The settings that a running server goes by. It takes up the safe ones from `federation.toml` between rounds."""

import logging
from collections.abc import Collection, Mapping

from coward.errors import InputError
from coward_server.config.settings import GATHERING, LIVE, Settings
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)


class InForce:
    """For the process that holds the folder."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._folder = folder
        self.settings = self._wanted = settings
        self._stamp: object = None
        folder.ledger.note_settings(settings.flat(), DEFAULTS)
        self._record()

    def refresh(self, keys: Collection[str] = LIVE) -> bool:
        """Returns whether any of `keys` changed."""
        self._read()
        changed = {
            key: getattr(self._wanted, key) for key in keys if getattr(self._wanted, key) != getattr(self.settings, key)
        }
        if changed:
            self.settings = self.settings.model_copy(update=changed)
            self._record()
        return bool(changed)

    def _read(self) -> None:
        try:
            found = self._folder.settings_file.stat()
            if (stamp := (found.st_ino, found.st_ctime_ns, found.st_size)) != self._stamp:
                self._stamp = stamp
                self._wanted = self._folder.settings()
                self._folder.ledger.note_settings(self._wanted.flat(), DEFAULTS)
        except (InputError, FileNotFoundError) as error:
            if self._stamp != "gone":
                log.warning("keeping the settings in force: %s", error)
            self._stamp = "gone" if isinstance(error, FileNotFoundError) else self._stamp

    def _record(self) -> None:
        for change in self._folder.ledger.note_in_force(self.settings.flat(), DEFAULTS):
            log.info("changed %s", change)


DEFAULTS = Settings.check({"task": ""}).flat()


def when_applied(key: str) -> str:
    """For a dotted key that changes beside a running server."""
    name = key.partition(".")[0]
    return "at once" if name in GATHERING else "at the next round" if name in LIVE else "after a restart"


def running_settings(folder: Folder, written: Settings) -> tuple[Settings, dict[str, str]]:
    """What the folder's server goes by, as far as status shows it, and when each other value will apply."""
    in_force: Mapping[str, object] = folder.ledger.fact("in_force") or written.flat()
    before, wanted = DEFAULTS | dict(in_force), written.flat()
    waiting = {key: when_applied(key) for key in {**before, **wanted} if before.get(key) != wanted.get(key)}
    return written.model_copy(update={key: before[key] for key in waiting if "." not in key and key in before}), waiting
