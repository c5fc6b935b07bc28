"""Finding a CSV's header, which may stand below a title, and with it the delimiter."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from coward.data.labels import folded
from coward.errors import InputError

MOST_COLUMNS = 1000
HEADER_WITHIN, SEARCHED_BYTES = 30, 1 << 18  # rows
NO_DELIMITER = "\x1f"
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    last_line: int
    """0 for a file that has none."""
    width: int
    """Of the rows below it, which may all end in empty cells."""


def find_header(file: Path, content: bytes, wanted: Sequence[str], label: str | None, stated: Sequence[str]) -> Header:
    """The first row that has all the `wanted` names. A file that has none of them has the `stated` ones."""
    start = content[:SEARCHED_BYTES].decode(errors="ignore")
    tables = {delimiter: _first_rows(start, delimiter) for delimiter in _DELIMITERS}
    if (
        widest := max(len(_filled(cells)) for rows in tables.values() for _, cells in rows[:1] or [(0, [])])
    ) > MOST_COLUMNS:
        raise InputError(f"{file} has {widest:,} columns or more, and the limit is {MOST_COLUMNS:,}")
    keys, candidates = {name: folded(name) for name in wanted}, []
    for delimiter, rows in tables.items():
        for line, cells in rows:
            found = {folded(cell[:200]) for cell in _filled(cells)[: MOST_COLUMNS + 1]}
            candidates.append(([name for name in wanted if keys[name] not in found], line, delimiter, _filled(cells)))
    if not any(cells for *_, cells in candidates):
        raise InputError(f"{file} is empty")
    missing, line, delimiter, names = min(candidates, key=lambda item: (len(item[0]), item[1], -len(item[3])))
    if missing and len(missing) == len(wanted):
        _, _, delimiter, names = max(candidates, key=lambda item: len(item[3]))
        for given in (list(stated), [name for name in stated if name in wanted or label]) if stated else ():
            if len(given) == len(names):
                return Header(given, delimiter, 0, len(given))
    if missing:
        hint = "; the label setting names that column" * (missing[0] == label)
        hint += ", and columns names those of a file with no header" * bool(hint and not stated)
        raise InputError(f"{file} has no column {missing[0]!r}, among {', '.join(names)[:200]!r}{hint}")
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{file} has {len(names):,} columns or more, and the limit is {MOST_COLUMNS:,}")
    if all(len(dict(rows).get(line, ())) == 1 for rows in tables.values()):
        return Header(names, NO_DELIMITER, line, 1)  # a lone column's commas need no quotes where semicolons separate
    below = next((len(cells) for number, cells in tables[delimiter] if number > line and any(cells)), 0)
    return Header(names, delimiter, line, max(len(names), below if below <= 2 * MOST_COLUMNS else 0))


def _first_rows(start: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each with its last line. A row that cannot be parsed ends them: the delimiter may be wrong."""
    reader, rows = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True), []
    with suppress(csv.Error):
        for cells in islice(reader, HEADER_WITHIN):
            rows.append((reader.line_num, cells))
    return rows


def _filled(cells: list[str]) -> list[str]:
    last = next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)
    return [cell.strip() for cell in cells[:last]]
