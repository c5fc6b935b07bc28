"""What a site keeps from one run to the next, and could not get again."""

import hashlib
import shutil
from pathlib import Path

from coward.errors import InputError
from coward.io.cache import cache_folder, state_folder


def state_file(kind: str, *owner: str) -> Path:
    """Without a suffix. Its name gives nothing of its `owner` away."""
    try:
        (folder := state_folder() / kind).mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"this site must keep its state in {state_folder()}, and cannot: {error.strerror}; "
            "set XDG_STATE_HOME to a folder that lasts"
        ) from None
    return folder / hashlib.sha256(" ".join(owner).encode()).hexdigest()


def local_layers_file(authority: str, site: str, base: str) -> Path:
    file = state_file("local", authority, site, base).with_suffix(".safetensors")
    if not file.exists() and (earlier := cache_folder() / "local" / file.name).exists():
        shutil.move(earlier, file)
    return file
