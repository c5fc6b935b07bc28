"""Numbers as spreadsheets write them, with a point or a comma for decimals, and perhaps marks between thousands.

Most can be read in only one way. `1.250` and `1,250` cannot, and are read as the sample's column settled, or refused.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coward.data.labels import MISSING
from coward.data.sheets import Cells, Sheet

LARGEST = 1e30
OTHER = {".": ",", ",": "."}
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}([{1}]\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][+-]?\d+)?$"
_SPACED = "^[+-]?\\d{1,3}([ '\u2019]\\d{3})+([.,]\\d+)?$"


class Numbers:
    """One column of a sheet. The texts in `missing` stand for a missing value, as the usual ones do."""

    def __init__(self, sheet: Sheet, name: str, missing: Collection[str]) -> None:
        self._sheet, self.name, self._missing = sheet, name, [text.lower() for text in missing]
        self._cells = sheet.cells(name)

    @cached_property
    def texts(self) -> Cells:
        """Null where a value is missing."""
        texts = pc.utf8_trim_whitespace(self._cells)
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array([*MISSING, *self._missing])), None, texts)

    @cached_property
    def plain(self) -> Any:
        """The values, if each is written as a program would write it."""
        with suppress(pa.ArrowInvalid):
            return pc.cast(self._cells, pa.float64())
        with suppress(pa.ArrowInvalid):
            return pc.cast(self.texts, pa.float64())
        return None

    @cached_property
    def fits(self) -> dict[str, Any]:
        """For each decimal mark, the cells that are numbers under it."""
        return {mark: pc.match_substring_regex(self._unspaced, _NUMBER.format(mark, OTHER[mark])) for mark in OTHER}

    @property
    def share(self) -> float:
        """Of the cells that are not missing, those that are numbers."""
        return 1.0 if self.plain is not None else float(pc.mean(pc.or_(*self.fits.values())).as_py())

    def shows(self, mark: str) -> Any:
        """The cells that are numbers under this decimal mark alone."""
        return pc.and_not(self.fits[mark], self.fits[OTHER[mark]])

    def ambiguous(self, mark: str) -> Any:
        """The cells in which this mark may stand before decimals, or between thousands."""
        return pc.and_(pc.and_(*self.fits.values()), pc.match_substring(self._unspaced, mark))

    def read(self, mark: str) -> NDArray[np.float64]:
        """With this decimal `mark`. A missing value is NaN."""
        if mark != "." or (values := self.plain) is None:
            self._refuse(self.shows(OTHER[mark]), f"{{}} is not a number, as the file's decimal mark is {mark!r}")
            self._refuse(pc.invert(self.fits[mark]), "{} is not a number")
            digits = pc.replace_substring(pc.replace_substring(self._unspaced, OTHER[mark], ""), ",", ".")
            values = pc.cast(digits, pa.float64())
        self._refuse(pc.greater(pc.abs(values), LARGEST), f"{{}} is beyond {LARGEST:g}")
        found: NDArray[np.float64] = values.to_numpy(zero_copy_only=False)
        for text in self._missing:
            with suppress(ValueError):  # -9.0 is missing if -9 is
                found = np.where(found == float(text), np.nan, found)
        return found

    def read_as_settled(self, shown: str, settled: str, *, grouped: bool, whole: bool = False) -> NDArray[np.float64]:
        """By the decimal mark that the file has `shown`, and the one that the sample `settled`. Either may be empty.

        `grouped` says that the sample's column has marks between thousands. If its numbers were `whole`, it does not
        vouch for decimals in a file that a spreadsheet of another language may have saved.
        """
        vouches = not whole or self._sheet.delimiter == ","
        if self.plain is not None and settled == "." and shown != "," and not self._sheet.may_group_by_points:
            return self.read(".")
        marks = {shown} - {""}
        for mark in OTHER:
            if pc.any(cells := self.ambiguous(mark)).as_py():
                marks |= {settled} if (vouches if settled == mark else settled and grouped) else set()
                marks = marks or {mark} & {"." * (self._sheet.delimiter == ",")}
                if len(marks) != 1:
                    cause = f"{{}} may have a decimal {'comma' if mark == ',' else 'point'} or a mark for thousands"
                    self._refuse(cells, f"{cause}; save it as the sample has its numbers, which decimal_mark settles")
        return self.read(next(iter(marks), "."))

    @cached_property
    def _unspaced(self) -> Cells:
        texts = self.texts
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "\u2212", "-")
        if pc.any(spaced := pc.match_substring_regex(texts, _SPACED)).as_py():
            texts = pc.if_else(spaced, pc.replace_substring_regex(texts, "[ '\u2019]", ""), texts)
        return texts

    def _refuse(self, wrong: Any, cause: str) -> None:
        self._sheet.refuse(wrong, self.name, cause, self._cells)


def shown_mark(columns: Sequence[Numbers]) -> str:
    """The decimal mark of the first number that can be read in only one way, or nothing."""
    firsts = [
        (row, place, mark)
        for place, column in enumerate(columns)
        for mark in (OTHER if column.plain is None else ".")
        if (row := pc.index(column.shows(mark), True).as_py()) >= 0
    ]
    return min(firsts)[2] if firsts else ""
