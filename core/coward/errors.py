"""Errors whose message is meant for the user, as one line."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real


class CowardError(Exception):
    """Something failed for a reason that the message names. Commands exit with status 1."""


class InputError(CowardError, ValueError):
    """A setting, path, file or argument is wrong. Commands exit with status 2."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not in a table, with the nearest names that are."""
    names = list(known)
    if nearest := get_close_matches(str(name), names):
        return InputError(f"unknown {kind} {name!r}; did you mean {' or '.join(nearest)}?")
    choices = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return InputError(f"unknown {kind} {name!r}; " + (f"choose from {choices}" if names else "there are none"))


def check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def check_number(name: str, value: object, lowest: float, highest: float, *, whole: bool = False) -> None:
    kind = Integral if whole else Real
    if isinstance(value, bool) or not isinstance(value, kind) or not lowest <= float(value) <= highest:
        number = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {number} from {lowest} to {highest}, not {value!r}")


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports that one of the package's extras provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CowardError(f"{error.name} is not installed; run pip install 'coward-fl[{extra}]'") from error
