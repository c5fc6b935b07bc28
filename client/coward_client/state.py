"""What a site keeps from one run to the next, and could not get again."""

import hashlib
import shutil
from pathlib import Path

from coward.errors import InputError
from coward.io.cache import cache_folder, state_folder
from coward_proto import FIRST_STUDY
from coward_proto.invite import Invite


def make_room(file: Path) -> None:
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"this site must keep its state in {state_folder()}, and cannot: {error.strerror}; "
            "set XDG_STATE_HOME to a folder that lasts"
        ) from None


def privacy_file(invite: Invite) -> Path:
    """The invite alone names it, and not the server. So it is the same in every study, and for a renewed invite."""
    return _state_file("privacy", invite.ca or invite.address, invite.name).with_suffix(".json")


def local_layers_file(authority: str, site: str, base: str, study: str) -> Path:
    file = _state_file("local", authority, site, base, *[study] * (study != FIRST_STUDY)).with_suffix(".safetensors")
    make_room(file)
    if not file.exists() and (earlier := cache_folder() / "local" / file.name).exists():
        shutil.move(earlier, file)
    return file


def _state_file(kind: str, *owner: str) -> Path:
    return state_folder() / kind / hashlib.sha256(" ".join(owner).encode()).hexdigest()
