"""Flagged updates, kept so that a report can search them for a trigger. Nothing else depends on them."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coward_server.rounds.uploads import RoundUploads
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)

MOST = 10
_BROADCAST = "broadcast.safetensors"


@dataclass(frozen=True)
class FlaggedUpdate:
    site: str
    round: int
    update: Path
    broadcast: Path


class FlaggedUpdates:
    """The latest flagged update of each of the `MOST` most flagged sites, in a folder for each round."""

    def __init__(self, folder: Folder) -> None:
        self._root, self._ledger = folder.evidence, folder.ledger

    def keep(self, collection: RoundUploads, flagged: Sequence[str]) -> None:
        """Takes the files of a round that is committed."""
        if not flagged:
            return
        try:
            self._root.mkdir(0o700, exist_ok=True)
            (place := self._root / f"{collection.number:06}").mkdir(exist_ok=True)
            collection.broadcast_file.replace(place / _BROADCAST)
            for site in flagged:
                collection.uploads[site].file.replace(place / _file_name(site))
            self._prune()
        except OSError as error:
            log.warning("cannot keep the flagged updates in %s: %s", self._root, error.strerror)

    def latest(self) -> list[FlaggedUpdate]:
        files = {
            file.name: file for file in sorted(self._root.glob("[0-9]*/*"), key=lambda file: int(file.parent.name))
        }
        counts = self._ledger.outcome_counts()
        found = [
            FlaggedUpdate(site, int(file.parent.name), file, file.with_name(_BROADCAST))
            for site in counts
            if (file := files.get(_file_name(site)))
        ]
        return sorted(found, key=lambda item: (-counts[item.site]["flagged"], -item.round))[:MOST]

    def _prune(self) -> None:
        kept = {file for item in self.latest() for file in (item.update, item.broadcast)}
        for place in self._root.glob("[0-9]*"):
            if (unwanted := set(place.iterdir()) - kept) == set(place.iterdir()):
                shutil.rmtree(place)
            else:
                for file in unwanted:
                    file.unlink()


def _file_name(site: str) -> str:
    """A site's name is never part of a path."""
    return f"{hashlib.sha256(site.encode()).hexdigest()[:16]}.safetensors"
