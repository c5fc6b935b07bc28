"""Text for a terminal, a log or a spreadsheet. A name that someone typed stays text in each of them."""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from rich.cells import cell_len
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

MOST_FOLDED = 500
STYLES = {
    "flagged": "bold red",
    "withdrawn": "bold red",
    "quarantined": "yellow",
    "trusted": "cyan",
    "refused": "magenta",
    "missing": "dim",
    "revoked": "dim",
}


def plain(text: object) -> str:
    """One line, with control characters spelled out."""
    if (line := str(text)).isprintable():
        return line
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


class StandardError(logging.Handler):
    """Looks the stream up for each line, so that a progress bar can put the line above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()


class PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{plain(record.message)}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": time, "level": record.levelname.lower(), "message": super().format(record)})


def console() -> Console:
    """Lines are not folded on their way to a file or a pipe."""
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)


def say(text: str) -> None:
    print(plain(text), flush=True)


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function of how many are done, and a line about the latest. A terminal gets a bar under the lines."""
    screen = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(what, total=total)

        def advance(done: int, line: str) -> None:
            screen.print(f"{done}/{total} {plain(line)}")
            bar.update(task, completed=done)

        yield advance


def print_labelled(lines: Mapping[str, str | list[str] | None]) -> None:
    """A label that has nothing beside it is left out."""
    for label, text in lines.items():
        for number, line in enumerate(text if isinstance(text, list) else [text] * bool(text)):
            say(f"{'' if number else label:<13}{line}")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In columns. A terminal that is too narrow folds them, unless there are too many rows to lay out quickly."""
    given = [list(headings), *rows]
    if len(given) <= MOST_FOLDED and sys.stdout.isatty():
        table = Table(
            *(Column(Text(plain(heading)), overflow="fold") for heading in headings), box=None, pad_edge=False
        )
        for row in given[1:]:
            table.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
        console().print(table)
        return
    columns = [_padded(list(map(plain, column))) for column in zip(*given, strict=True)]
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _padded(cells: list[str]) -> list[str]:
    widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
    widest = max(widths)
    return [cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)]


def styled(word: str) -> Text:
    return Text(word, STYLES.get(word, ""))
