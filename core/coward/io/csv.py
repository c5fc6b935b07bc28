"""CSV in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from coward.io import atomic

_FORMULA = re.compile(r"(?![+-][\d.]+([eE][+-]?\d+)?\Z)[=+\-@\t\r]")  # a signed number is none


def write_csv(stream: TextIO, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets a leading apostrophe."""
    # The writer quotes a carriage return only if it ends its own lines with one.
    writer = csv.writer(SimpleNamespace(write=lambda line: stream.write(f"{line[:-2]}\n")), lineterminator="\r\n")
    writer.writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in chain([headings], rows)
    )


def save_rows(file: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A column for every key that any row has."""
    text, headings = io.StringIO(), list({key: None for row in rows for key in row})
    write_csv(text, headings, ([row.get(key) for key in headings] for row in rows))
    atomic.write(file, text.getvalue().encode(), atomic.PUBLIC)


def load_rows(file: Path) -> list[dict[str, Any]]:
    """Numbers and truth values get their types back, and empty cells are left out."""
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return [{key: _value(text) for key, text in row.items() if key and text} for row in csv.DictReader(stream)]


def _value(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)
