"""Numbers as spreadsheets write them, with a point or a comma for decimals, and perhaps marks between thousands."""

import math
import re

MISSING = frozenset(("", "?", "na", "n/a", "#n/a", "nan", "null"))
LARGEST = 1e30
_SPACES = str.maketrans("\u2212", "-", " \u00a0\u202f'\u2019")
_WITH = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_SPACED = re.compile(r"[+\u2212-]?\d{1,3}(?:[ \u00a0\u202f'\u2019]\d{3})+(?:[.,]\d+)?|\u2212.*")


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def marks_for(text: str) -> str:
    """The decimal marks under which `text` is a number: both, one or none."""
    return "".join(mark for mark, pattern in _WITH.items() if pattern.fullmatch(_unspaced(text)))


def to_number(text: str, mark: str) -> float:
    """NaN for a missing value. `mark` is the file's decimal mark, or empty if nothing in the file shows it."""
    if text.isdecimal() and len(text) < 30:
        return float(text)
    if is_missing(text):
        return math.nan
    plain = _unspaced(text)
    if not mark and "," in plain and len(marks_for(text)) == 2:
        raise ValueError(f"{text!r} may have a decimal comma or a comma for thousands; save it with neither")
    if not _WITH[mark or "."].fullmatch(plain):
        other = f", as the file's decimal mark is {mark!r}" if marks_for(text) else ""
        raise ValueError(f"{text[:60]!r} is not a number{other}")
    if abs(number := float(plain.replace("." if mark == "," else ",", "").replace(",", "."))) > LARGEST:
        raise ValueError(f"{text[:60]!r} is beyond {LARGEST:g}")
    return number


def _unspaced(text: str) -> str:
    return text.translate(_SPACES) if _SPACED.fullmatch(text) else text
