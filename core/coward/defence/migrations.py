"""Every change to the format of a defence's saved state. Format 1 is the first release's."""

from collections.abc import Callable

from coward.errors import InputError
from coward.states import State

MIGRATIONS: dict[int, Callable[[State], State]] = {}
"""By the format that each one makes, from the one before it."""
FORMAT_VERSION = max(MIGRATIONS, default=1)


def migrate(saved: State) -> State:
    """`saved` in today's format."""
    if not {"version", "defence", "fingerprint"} <= saved.keys():
        raise InputError("this is not a defence's saved state: it has no version")
    if (version := int(saved["version"])) > FORMAT_VERSION:
        raise InputError(f"the defence's saved state has format version {version}; upgrade Coward to load it")
    for number in range(max(version, 1) + 1, FORMAT_VERSION + 1):
        saved = MIGRATIONS[number](saved)
    return saved
