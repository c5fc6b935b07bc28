"""CSV files as people save them. Rows are numbered as the file's lines are, from 1."""

import csv
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from coward.data.labels import class_number, folded
from coward.errors import InputError

MOST_BYTES, MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 10**9, 1_000_000, 1000, 100_000
HEADER_WITHIN = 30  # rows
SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_NO_DELIMITER, _END = "\x1f", "\x1e"


class Sheet:
    """The header is the first row that names every one of the `columns`, and the `label` if there is one.

    With no `columns`, it takes all that the header has.
    """

    def __init__(self, file: Path, columns: Sequence[str] | None, label: str | None) -> None:
        if (size := file.stat().st_size) > MOST_BYTES:
            raise InputError(f"{file} has {size:,} bytes, and the limit is {MOST_BYTES:,}")
        self.file, self.label, self._classes = file, label, dict[str, int]()
        self._header_row, self._delimiter, header = self._find_header([*(columns or ()), *([label] if label else ())])
        if len(header) > MOST_COLUMNS:
            raise InputError(f"{file} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}")
        self._width, names = len(header), [folded(name) for name in header]
        others = [name for name in header if name and folded(name) != folded(label or "")]
        self.columns = list(others if columns is None else columns)
        taken = [folded(name) for name in (*self.columns, *([label] if label else ()))]
        if twice := next((name for name in taken if names.count(name) > 1), None):
            raise self.error(self._header_row, twice, "two columns have this name")
        self._places = [names.index(name) for name in taken]
        self.unused = [name for name in others if folded(name) not in taken]

    def rows(self) -> Iterator[tuple[int, list[str], str]]:
        """Each row's number, its cells in the order of `columns`, and its label. Empty rows are passed over."""
        count = 0
        for row, cells in self._parsed(self._delimiter):
            if row <= self._header_row or not any(cells):
                continue
            if len(cells) < self._width or any(cells[self._width :]):
                raise InputError(f"{self.file}, row {row}: it has {len(cells)} cells, and the header has {self._width}")
            if (count := count + 1) > MOST_ROWS:
                raise InputError(f"{self.file} has more than {MOST_ROWS:,} rows, which is the limit")
            taken = [cells[place] for place in self._places]
            label = taken.pop() if self.label else ""
            if taken and len(longest := max(taken, key=len)) > LONGEST_CELL:
                cause = f"it has {len(longest):,} characters, and the limit is {LONGEST_CELL:,}"
                raise self.error(row, self.columns[taken.index(longest)], cause)
            if self.label and not label:
                raise self.error(row, self.label, "the label is missing")
            yield row, taken, label
        if not count:
            raise InputError(f"{self.file} has no rows below its header")

    def class_of(self, row: int, text: str, classes: Sequence[str] | None) -> int:
        """0 where the sheet is read without labels. With no `classes`, labels are numbered as they come."""
        if text not in self._classes:
            try:
                self._classes[text] = class_number(text, classes) if classes and text else len(self._classes)
            except InputError as error:
                raise self.error(row, str(self.label), str(error)) from None
        return self._classes[text]

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.file}, row {row}, column {column!r}: {cause}")

    def _find_header(self, wanted: list[str]) -> tuple[int, str, list[str]]:
        candidates = []
        for delimiter in _DELIMITERS:
            with closing(self._parsed(delimiter, whole=False)) as rows:
                for row, cells in islice(rows, HEADER_WITHIN):
                    while cells and not cells[-1]:
                        cells.pop()
                    found = set(map(folded, cells))
                    candidates.append(([name for name in wanted if folded(name) not in found], row, delimiter, cells))
        if not candidates:
            raise InputError(f"{self.file} is empty")
        missing, row, delimiter, cells = min(candidates, key=lambda item: (len(item[0]), item[1], -len(item[3])))
        if missing:
            if len(missing) == len(wanted):
                cells = max((item[3] for item in candidates), key=len)
            hint = "; the label setting names that column" if missing[0] == self.label else ""
            raise InputError(f"{self.file} has no column {missing[0]!r}, among {', '.join(cells)[:200]!r}{hint}")
        if len(cells) == 1 and all(len(self._header_under(other, row)) == 1 for other in _DELIMITERS):
            delimiter = _NO_DELIMITER  # a lone column's commas need no quotes where semicolons separate
        return row, delimiter, cells

    def _header_under(self, delimiter: str, number: int) -> list[str]:
        with closing(self._parsed(delimiter, whole=False)) as rows:
            return next((cells for row, cells in islice(rows, HEADER_WITHIN) if row == number), [])

    def _parsed(self, delimiter: str, *, whole: bool = True) -> Generator[tuple[int, list[str]], None, None]:
        """Unless the `whole` file is wanted, a row that cannot be parsed ends it: the delimiter may be wrong."""
        row = 1
        try:
            with self.file.open(encoding="utf-8-sig", newline="") as stream:
                # A quote that is never closed swallows the rest of the file, and with it this last line.
                reader = csv.reader(chain(stream, [_END]), delimiter=delimiter, skipinitialspace=True)
                for cells in reader:
                    if cells == [_END]:
                        return
                    if cells and cells[-1].endswith(_END):
                        raise csv.Error("a quote is opened and never closed")
                    yield row, [cell.strip() for cell in cells]
                    row = reader.line_num + 1
        except UnicodeDecodeError:
            raise InputError(f"{self.file} is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            if whole:
                cause = f"a cell passes the limit of {LONGEST_CELL:,} characters" if "limit" in str(error) else error
                raise InputError(f"{self.file}, row {row}: {cause}") from None


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()
