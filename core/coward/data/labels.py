"""Classes and categories as people spell them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from coward.errors import InputError, unknown

MISSING = frozenset(("", ".", "?", "na", "n/a", "#n/a", "nan", "null"))
_AMBIGUOUS = -1


def is_missing(text: str, also: Iterable[str] = ()) -> bool:
    return text.lower() in MISSING or any(folded(text) == folded(other) for other in also)


def spaced(name: str) -> str:
    """The same in any Unicode form and with any separators. A sign is none: -1 is not 1, nor A- the same as A."""
    text = unicodedata.normalize("NFKC", name).strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", re.sub(r"(?<=.)[\s_/-]+(?=.)", " ", text))


def folded(name: str) -> str:
    """And in any case."""
    return spaced(name).casefold()


_FORMS: tuple[Callable[[str], str], ...] = (str, spaced, folded)


def distinct(spellings: Iterable[str]) -> dict[str, list[str]]:
    """The first spelling of each name, with its others. Case tells names apart, as it does the genotypes AA and Aa."""
    groups: dict[str, list[str]] = {}
    for text in spellings:
        groups.setdefault(spaced(text), []).append(text)
    return {first: others for first, *others in groups.values()}


class Spellings:
    """Finds a name's place by its exact spelling, or else by the closest form that only one name has."""

    def __init__(self, places: Iterable[tuple[str, int]]) -> None:
        self._by_form: list[dict[str, int]] = [{}, {}, {}]
        for name, place in places:
            for known, form in zip(self._by_form, (form(name) for form in _FORMS), strict=True):
                known[form] = place if known.get(form, place) == place else _AMBIGUOUS

    def find(self, text: str) -> int | None:
        for known, form in zip(self._by_form, _FORMS, strict=True):
            if (place := known.get(form(text))) == _AMBIGUOUS:
                raise InputError(
                    f"{text[:60]!r} could be any of several names that differ only in case; spell it exactly"
                )
            if place is not None:
                return place
        return None


class Classes:
    """A task's classes, with their other `spellings`.

    A number stands for a place in their list only `by_number`, where somebody chose the order and no name is a number.
    """

    def __init__(
        self, names: Sequence[str], spellings: Mapping[str, Sequence[str]] | None = None, *, by_number: bool = True
    ) -> None:
        self.names = list(names)
        stated = [(text, self.names.index(name)) for name, texts in (spellings or {}).items() for text in texts]
        self._spellings = Spellings([*((name, place) for place, name in enumerate(names)), *stated])
        self._by_number = by_number and not stated and not any(name.lstrip("-").isdecimal() for name in names)
        self.taken_by_number: dict[str, str] = {}
        """The numbers that have been read as places, with the class of each."""

    def __len__(self) -> int:
        return len(self.names)

    def number(self, text: str) -> int:
        if (place := self._spellings.find(text)) is not None:
            return place
        if is_missing(text):
            raise InputError("the label is missing")
        if not re.fullmatch(r"-?\d{1,9}", plain := spaced(text)):
            raise unknown("class", text[:60], self.names)
        if not self._by_number:
            raise InputError(
                f"the label {plain} is none of the classes {', '.join(self.names[:6])}; use their names, or have the "
                f"operator say which it is, as in `coward set DIR labels.CLASS={plain}`"
            )
        if not 0 <= (place := int(plain)) < len(self):
            raise InputError(f"label {plain} is not a class number from 0 to {len(self) - 1}")
        self.taken_by_number[plain] = self.names[place]
        return place
