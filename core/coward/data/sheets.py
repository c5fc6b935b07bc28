"""CSV files as people save them, read by pyarrow as columns of text. Rows are numbered as the file's lines are."""

import codecs
import csv
import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv
from torch import Tensor

from coward.data.examples import Notes, RowNames
from coward.data.header import find_header
from coward.data.labels import MISSING, Classes, folded
from coward.errors import InputError

MOST_BYTES, MOST_ROWS, MOST_CELLS, LONGEST_CELL = 10**9, 1_000_000, 50_000_000, 100_000
SUFFIXES = (".csv", ".tsv")
_BREAK = r"\r\n|\r|\n"

Cells = Any
"""A pyarrow array."""


class Sheet:
    """It takes the `columns`, or else all that the header has, and the `label` if there is one.

    `stated` names the columns of a file that has no header. Empty rows are passed over. The columns in `numbers` come
    as floats, if the file is regular and all of them are written as a program would.
    """

    def __init__(
        self,
        file: Path,
        columns: Sequence[str] | None,
        label: str | None,
        stated: Sequence[str] = (),
        numbers: Sequence[str] = (),
    ) -> None:
        if (size := file.stat().st_size) > MOST_BYTES:
            raise InputError(f"{file} has {size:,} bytes, and the limit is {MOST_BYTES:,}")
        self.file, self.label, self.notes = file, label, Notes()
        content = file.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            content.isascii() or content.decode()
        except UnicodeDecodeError:
            raise InputError(f"{file} is not UTF-8 text; save it as CSV UTF-8") from None
        self._header = header = find_header(file, content, [*(columns or ()), *filter(None, [label])], label, stated)
        self.delimiter, self._names = header.delimiter, [folded(name) for name in header.names]
        others = [name for name in header.names if name and folded(name) != folded(label or "")]
        self.columns = list(others if columns is None else columns)
        taken = {folded(name): name for name in (*self.columns, *filter(None, [label]))}
        if twice := next((name for key, name in taken.items() if self._names.count(key) > 1), None):
            raise InputError(f"{file}, row {header.last_line}, column {twice!r}: two columns have this name")
        self.unused = [name for name in others if folded(name) not in taken]
        content = self._without_spaces_before_quotes(content)
        self.may_group_by_points = self.delimiter != "," and bool(re.search(rb"\.\d\d\d\b", content))
        """Whether a point may stand between thousands, so that only the cells' texts can tell."""
        regular = self._regular_rows(content, numbers) if numbers and not self.may_group_by_points else None
        self._table, self._lines = regular or self._rows(content)
        if not len(self):
            raise InputError(f"{file} has no rows below its header")
        if len(self) > MOST_ROWS or len(self) * len(self.columns) > MOST_CELLS:
            raise InputError(f"{file} passes the limit of {MOST_ROWS:,} rows and {MOST_CELLS:,} cells")

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def row_names(self) -> RowNames:
        return RowNames(str(self.file), self._lines)

    def cells(self, column: str) -> Cells:
        found = self._table.column(self._names.index(folded(column))).combine_chunks()
        if found.type == pa.string() and pc.max(pc.binary_length(found)).as_py() > LONGEST_CELL:
            self.refuse(
                pc.greater(pc.utf8_length(found), LONGEST_CELL),
                column,
                f"a cell passes the limit of {LONGEST_CELL:,} characters",
            )
        return found

    def spellings(self, column: str) -> tuple[list[str], NDArray[Any]]:
        """Each different text, in the order in which they come, and for each row its place among those."""
        coded = self.cells(column).dictionary_encode()
        trimmed = pc.utf8_trim_whitespace(coded.dictionary).dictionary_encode()
        return trimmed.dictionary.to_pylist(), trimmed.indices.take(coded.indices).to_numpy()

    def mapped(self, column: str, read: Callable[[str], float]) -> NDArray[np.float64]:
        """`read` is called once for each different text."""
        (texts, places), values = self.spellings(column), list[float]()
        try:
            values.extend(map(read, texts))
        except InputError as error:
            raise self.error(int((places == len(values)).argmax()), column, str(error)) from None
        return np.array(values, dtype=np.float64).take(places)

    def labels(self, classes: Classes | None) -> Tensor:
        """0 where the sheet is read without labels. With no `classes`, labels are numbered as they come."""
        if self.label is None:
            return torch.zeros(len(self), dtype=torch.long)
        found = self.mapped(self.label, classes.number) if classes else self.spellings(self.label)[1]
        return torch.from_numpy(found.astype(np.int64))

    def refuse(self, wrong: Any, column: str, cause: str, cells: Cells = None) -> None:
        """Raises for the first row that is `wrong`, if any is. `cause` may have {} for its text among `cells`."""
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise self.error(
                row, column, cause if cells is None else cause.replace("{}", repr(str(cells[row].as_py())[:60]))
            )

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.file}, row {self._lines[row]}, column {column!r}: {cause}")

    def _without_spaces_before_quotes(self, content: bytes) -> bytes:
        """pyarrow would take such a quote for text."""
        if not (b'"' in content and re.search((delimiter := re.escape(self.delimiter.encode())) + b' +"', content)):
            return content
        return re.sub(rb'(?m)(?:^|(?<=%b)) *("(?:[^"]|"")*+")' % delimiter, rb"\1", content)

    def _regular_rows(self, content: bytes, numbers: Sequence[str]) -> tuple[Any, NDArray[np.int64]] | None:
        """In one pass on all cores, if each line is a whole row that has some number."""
        header, places = self._header, [self._names.index(folded(name)) for name in numbers]
        types = {str(place): pa.float64() if place in places else pa.string() for place in range(header.width)}
        try:
            table = arrow_csv.read_csv(
                _reader(content),
                arrow_csv.ReadOptions(skip_rows=header.last_line, column_names=list(types)),
                arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=b'"' in content),
                arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[*MISSING, "NA", "N/A"]),
            )
        except pa.ArrowInvalid:
            return None
        breaks = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        lines = np.arange(
            header.last_line + 1, breaks - content[-64:].removeprefix(content[-64:].rstrip()).count(b"\n") + 2
        )
        blank = pc.any(reduce(pc.and_, (table.column(place).is_null() for place in places))).as_py()
        return None if blank or len(lines) != len(table) or header.width > len(self._names) else (table, lines)

    def _rows(self, content: bytes) -> tuple[Any, NDArray[np.int64]]:
        """The cells below the header, and each row's first line."""
        content += b"\n\n"  # a quote that is left open swallows these
        table, widths = self._parsed(content)
        lines = self._header.last_line + 1 + np.arange(len(table))
        if b'"' in content and len(physical := content.splitlines(keepends=True)) != lines[-1]:
            breaks = np.sum([pc.count_substring_regex(column, _BREAK).to_numpy() for column in table.columns], axis=0)
            lines += np.cumsum(breaks) - breaks
            self._check_quotes(
                table,
                {
                    int(line): physical[line - 1 : line + more]
                    for line, more in zip(lines[breaks > 0], breaks[breaks > 0], strict=True)
                },
            )
        width = len(self._names)
        for column in table.columns[width:]:
            widths |= {int(row): table.num_columns for row in np.flatnonzero(~_is_empty(column))[:1]}
        if widths:
            row = min(widths)
            raise InputError(f"{self.file}, row {lines[row]}: it has {widths[row]} cells, and the header has {width}")
        empty = np.flatnonzero(_is_empty(table.column(0)))
        for column in table.columns[1:]:
            empty = empty[_is_empty(column.take(empty))]
        if len(empty) and empty[0] == len(table) - len(empty):  # as usual, all are at the end
            return table[: empty[0]], lines[: empty[0]]
        kept = np.delete(np.arange(len(table)), empty)
        return table.take(kept), lines[kept]

    def _parsed(self, content: bytes) -> tuple[Any, dict[int, int]]:
        """With the number of cells in each row that has too few or too many. Empty ones at the end do not count."""
        header, ragged = self._header, dict[int, str]()
        names = [str(place) for place in range(header.width)]

        def set_aside(row: Any) -> str:
            ragged[row.number - header.last_line - 1] = row.text
            return "skip"

        table = arrow_csv.read_csv(
            _reader(content),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(content), skip_rows=header.last_line, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        if not ragged:
            return table, {}
        rows, widths = [], {}
        for place, text in ragged.items():
            cells = next(csv.reader([text[:LONGEST_CELL]], delimiter=header.delimiter), [])
            if any(map(str.strip, cells)) and (
                len(cells) < len(self._names) or any(map(str.strip, cells[header.width :]))
            ):
                widths[place], cells = len(cells), [text]
            rows.append(dict(zip(names, [*cells, *[""] * header.width], strict=False)))
        regular = np.delete(np.arange(len(table) + len(rows)), list(ragged))
        whole = pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)])
        return whole.take(np.argsort([*regular, *ragged])), widths

    def _check_quotes(self, table: Any, rows: dict[int, list[bytes]]) -> None:
        """A cell may span several lines. But a stray quote makes one of all the rows up to the next."""
        place = self._names.index(folded(self.label)) if self.label else 0
        labels = set(pc.utf8_trim_whitespace(table.column(place)).unique().to_pylist()) if self.label else set()
        for number, lines in rows.items():
            texts = [line.decode() for line in lines]
            parts = [text.split(self.delimiter) for text in texts]
            is_whole = all(len(cells) == table.num_columns for cells in parts)
            swallowed = is_whole and sum(cells[place].strip('" \r\n') in labels for cells in parts) > 1
            try:
                next(csv.reader(texts, delimiter=self.delimiter, strict=True))
            except csv.Error:
                swallowed = True
            if swallowed:
                raise InputError(
                    f"{self.file}, row {number}: a quote is opened and never closed; double it, or remove it"
                )
            self.notes.add("rows with a cell of several lines", number)


def _reader(content: bytes) -> Any:
    """Of a copy that pyarrow owns. If its threads let go of Python's bytes as Python exits, the process aborts."""
    (copy := pa.BufferOutputStream()).write(content)
    return pa.BufferReader(copy.getvalue())


def _is_empty(cells: Cells) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = pc.equal(pc.utf8_trim_whitespace(cells), "").to_numpy(zero_copy_only=False)
    return found


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()
