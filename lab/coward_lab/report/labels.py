"""Short names for runs, from the keys in which they differ."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from coward.data_sets import DATA_SETS
from coward.defence.registry import DEFENCES
from coward_lab.attacks import ATTACKS
from coward_lab.report.runs import Row, setting

_OF_THE_DEFENCE = ("defence", "planting_data")
_OF_THE_ATTACK = ("attack", "trigger", "target", "first_")
_FIRST = ("task", "model", "defence", "attack", "alpha", "attackers", "trigger")
_ORDER = [*dict.fromkeys(["none", *DEFENCES, *ATTACKS, *DATA_SETS])]


def side(key: str) -> str:
    """Whether a key belongs to the `defence`, the `attack` or the `federation`."""
    if key.startswith(_OF_THE_DEFENCE):
        return "defence"
    return "attack" if key.startswith(_OF_THE_ATTACK) and key != "attack_from" else "federation"


def order(row: Row) -> list[tuple[str, int, float, str]]:
    """Sorts known names as `coward list` does, and numbers by size."""
    keys = setting(row)
    return [(key, *_rank(keys.get(key))) for key in (*_FIRST, *sorted(keys))]


def _rank(value: Any) -> tuple[int, float, str]:
    if isinstance(value, int | float):
        return 0, value, ""
    return (1, _ORDER.index(value), "") if value in _ORDER else (2, 0, str(value))


def labeller(rows: Sequence[Row], *sides: str, always: Sequence[str] = ()) -> Callable[[Row], str]:
    """Names a row by the keys of these `sides`. A key is left out where it has the value that most rows have."""
    keys = sorted({key for row in rows for key in setting(row) if side(key) in sides}, key=_position)
    counts = {key: Counter(str(row.get(key)) for row in rows).most_common(2) for key in keys}
    usual = {key: top[0][0] for key, top in counts.items() if len(top) == 1 or top[0][1] > top[1][1]}

    def label(row: Row) -> str:
        shown = [key for key in keys if key in row and (key in always or str(row[key]) != usual.get(key))]
        return ", ".join(_said(key, row[key]) for key in shown) or "default"

    return label


def _position(key: str) -> tuple[int, str]:
    return _FIRST.index(key) if key in _FIRST else len(_FIRST), key


def _said(key: str, value: object) -> str:
    if key in ("task", "model", "defence", "attack"):
        return str(value)
    return f"{key.rpartition('_options.')[2]} {value}"
