"""Every change to the format of a federation's folder. Format 1 is the first release's.

The ledger's `user_version` is the format of the whole folder. The defence's saved states carry a number of their own,
and `coward.defence.migrations` brings each up to date as it is loaded.
"""

from collections.abc import Callable

from coward.errors import InputError
from coward_server.storage.ledger import Ledger
from coward_server.storage.migrations.studies import add_studies
from coward_server.storage.migrations.tallies import add_tallies
from coward_server.storage.migrations.trust import add_trust
from coward_server.storage.migrations.withdrawals import add_withdrawals

MIGRATIONS: dict[int, Callable[[Ledger], None]] = {2: add_withdrawals, 3: add_tallies, 4: add_trust, 5: add_studies}
"""By the format that each one makes, from the one before it."""
FORMAT_VERSION = max(MIGRATIONS)


def migrate(ledger: Ledger) -> None:
    """All the steps that are due happen in one transaction. A folder that is up to date is only read."""
    if _version(ledger) == FORMAT_VERSION:
        return
    with ledger.transaction():
        for number in range(_version(ledger) + 1, FORMAT_VERSION + 1):
            MIGRATIONS[number](ledger)
            ledger.change(f"PRAGMA user_version = {number}")


def _version(ledger: Ledger) -> int:
    version: int = ledger.query("PRAGMA user_version")[0][0]
    if version > FORMAT_VERSION:
        raise InputError(f"{ledger.file.parent} has format version {version}; upgrade Coward to open it")
    if version < 1:
        raise InputError(f"{ledger.file} is not a Coward ledger; restore the folder from a backup")
    return version
