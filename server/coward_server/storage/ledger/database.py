"""The SQLite file: transactions, its format version, single facts, and the record of events."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import Any

from coward.errors import CowardError
from coward_server.storage.ledger.records import Event

ROWS_AT_ONCE, ROUNDS_AT_ONCE = 5000, 256


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@cache
def version() -> str:
    return metadata.version("coward-fl")


class Database:
    """Safe to use from any thread or process. Methods called inside `transaction` share it."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._current = threading.local()

    def create(self) -> None:
        self.file.touch(0o600, exist_ok=False)
        with closing(sqlite3.connect(self.file)) as connection:
            connection.executescript(f"BEGIN; {files(__package__).joinpath('schema.sql').read_text()} COMMIT;")

    def copy_to(self, file: Path) -> None:
        file.touch(0o600, exist_ok=False)
        with closing(sqlite3.connect(self.file, timeout=60)) as source, closing(sqlite3.connect(file)) as target:
            source.backup(target)

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        if (connection := getattr(self._current, "connection", None)) is not None:
            yield connection
            return
        try:
            uri = f"{self.file.absolute().as_uri()}?mode=rw"  # never creates a ledger that has gone
            with closing(sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None)) as connection:
                connection.row_factory = sqlite3.Row
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._current.connection = connection
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise CowardError(f"cannot use the ledger {self.file}: {error}") from error
        finally:
            self._current.connection = None

    def query(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self.transaction(write=False) as connection:
            return connection.execute(sql, values).fetchall()

    def by_rounds(self, sql: str, *values: object) -> Iterator[sqlite3.Row]:
        """`sql` ends its values with a first and a last round. It runs for a few at a time, so commits go on."""
        last, first, count = self.last_round(), 0, 1
        while first <= last:
            rows = self.query(sql, *values, first, min(last, first + count - 1))
            first, count = (
                first + count,
                max(1, min(2 * count, ROUNDS_AT_ONCE, count * ROWS_AT_ONCE // (len(rows) or 1))),
            )
            yield from rows

    def change(self, sql: str, *values: object) -> None:
        with self.transaction() as connection:
            connection.execute(sql, values)

    def fact(self, name: str) -> Any:
        rows = self.query("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def set_fact(self, name: str, value: object) -> None:
        self.change("REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def last_round(self) -> int:
        """The number of the last committed round, undone or not."""
        return int(self.query("SELECT coalesce(max(number), 0) FROM rounds")[0][0])

    def record(self, action: str, detail: str = "", *, site: str | None = None) -> None:
        with self.transaction():
            self.change(
                "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", now(), self.last_round(), action, site, detail
            )

    def events(self) -> list[Event]:
        return [Event(**row) for row in self.query("SELECT time, round, action, site, detail FROM events ORDER BY id")]
