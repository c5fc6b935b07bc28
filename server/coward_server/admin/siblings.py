"""Studies that share an address, an authority and a list of sites.

Each folder holds its own copy of the list, so it is whole by itself. It also knows where the others are, and an invite
or a revocation is carried to all of them: at once, and again whenever one of them is served.
"""

import logging
import os
import secrets
from pathlib import Path
from typing import Any

from coward.errors import CowardError
from coward_server.config.settings import Settings, is_path
from coward_server.storage.folder import Folder
from coward_server.tls.authority import Authority

log = logging.getLogger(__name__)

SHARED_KEYS = ("address", "listen", "metrics_address", "tls")


def inherited(other: Folder) -> dict[str, Any]:
    """The settings that a new study takes from `other`."""
    settings: Settings = other.settings()
    table = settings.model_dump(include=set(SHARED_KEYS), exclude_none=True)
    for key, value in table["tls"].items():
        table["tls"][key] = str(other.locate(value).absolute()) if is_path(f"tls.{key}", value) else value
    return table


def enrol(new: Folder, root: Path, other: Folder) -> None:
    """Gives a study that is being made, and will lie at `root`, a name of its own and the sites of `other`."""
    new.ledger.set_fact("study", secrets.token_hex(4))
    new.ledger.set_fact("siblings", {other.ledger.study(): _whereabouts(other, root)})
    new.ledger.take_over(other.ledger.tokens(), str(other.root))


def share_sites(folder: Folder) -> list[Folder]:
    """Brings the list of sites up to date in this study and in all its siblings, which it returns."""
    studies = _reachable(folder)
    for study in studies.values() if len(studies) > 1 else ():
        known = study.ledger.fact("siblings") or {}
        others = {name: _whereabouts(other, study.root) for name, other in studies.items() if other is not study}
        study.ledger.set_fact("siblings", known | others)
    siblings = [study for study in studies.values() if study is not folder]
    for sibling in siblings:
        folder.ledger.take_over(sibling.ledger.tokens(), str(sibling.root))
    for sibling in siblings:
        sibling.ledger.take_over(folder.ledger.tokens(), str(folder.root))
    return siblings


def _reachable(folder: Folder) -> dict[str, Folder]:
    """By their names, and with `folder` itself."""
    found, lost, due = {folder.ledger.study(): folder}, {}, [folder]
    while due:
        study = due.pop()
        for name, paths in (study.ledger.fact("siblings") or {}).items():
            if name not in found:
                opened = (_open(study.root.resolve() / path, name, folder) for path in paths)
                if sibling := next(filter(None, opened), None):
                    found[name] = sibling
                    due.append(sibling)
                lost[name] = paths[-1]
    for name in lost.keys() - found.keys():
        log.warning(
            "the study that was in %s cannot be found, so its list of sites may differ; "
            "if it has moved, serve it there once",
            lost[name],
        )
    return found


def _open(root: Path, name: str, beside: Folder) -> Folder | None:
    try:
        found = Folder.open(os.path.normpath(root))
        ours, theirs = (Authority(study.tls).certificate_file.read_bytes() for study in (beside, found))
    except (CowardError, OSError):
        return None
    return found if ours == theirs and found.ledger.study() == name else None


def _whereabouts(study: Folder, seen_from: Path) -> list[str]:
    """One path holds if both folders move together, and the other if only `seen_from` does."""
    return [os.path.relpath(study.root.resolve(), seen_from.resolve()), str(study.root.resolve())]
