"""Where a user's files are kept, by the XDG conventions."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """For downloads, and other things that can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coward"


def state_folder() -> Path:
    """For what a site cannot make again."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "coward"
