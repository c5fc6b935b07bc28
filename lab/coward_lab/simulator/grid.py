"""An experiment file: one run, or a grid of them. Importing this module does not import torch."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coward.data_sets import DATA_SETS
from coward.defence.registry import DEFENCES
from coward.errors import InputError, check_names
from coward.io.config import flatten, parent_of, parse_value, read_text, split_assignment
from coward.task_keys import SCHEMA_KEYS
from coward_lab.attacks import ATTACKS
from coward_lab.simulator.experiment import Experiment, tag
from coward_lab.triggers import TRIGGERS

MAX_CELLS = 10_000
_NEVER_AXES = ("classes", "image_size", "pixel_range", "sites", "training.class_weights", *SCHEMA_KEYS)
_KEYWORDS = {
    "data": ("",),
    "sites": ("",),
    "initial_weights": ("",),
    "sample": ("",),
    "planting_data": ("", "generated", "noise", *DATA_SETS),
}


@dataclass(frozen=True)
class Cell:
    name: str
    """Of its folder. It does not change when the grid grows."""
    experiment: Experiment


def read_grid(file: Path | None, assignments: Iterable[str] = (), defaults: Mapping[str, Any] = {}) -> list[Cell]:
    """A list of values is an axis. Each `[[case]]` overrides the keys above it, and `assignments` override all."""
    table = _read(file) if file else {}
    cases = table.pop("case", [{}])
    if not (isinstance(cases, list) and cases and all(isinstance(case, dict) for case in cases)):
        raise InputError("each case is a table that starts with [[case]]")
    home = file.parent if file else Path()
    typed = _located({key: _typed(key, text) for key, text in map(split_assignment, assignments)}, Path())
    experiments: list[Experiment] = []
    for case in cases:
        values = {**defaults, **_located(flatten(table) | flatten(case), home), **typed}
        axes = {
            key: value if isinstance(value, list) and not _is_one_value(key) else [value]
            for key, value in values.items()
            if value != ""
        }
        if empty := [key for key, axis in axes.items() if not axis]:
            raise InputError(f"{empty[0]} is an empty list")
        if len(experiments) + math.prod(map(len, axes.values())) > MAX_CELLS:
            raise InputError(f"a grid has at most {MAX_CELLS} cells")
        experiments += [_experiment(dict(zip(axes, row, strict=True))) for row in itertools.product(*axes.values())]
    return [Cell(*item) for item in {_name(experiment): experiment for experiment in experiments}.items()]


def _read(file: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None
    axes = table.pop("grid", {})
    if not isinstance(axes, dict):
        raise InputError("grid must be a table of lists")
    return flatten(table) | flatten(axes)


def _typed(key: str, text: str) -> object:
    """A shell takes the quotes off `defence=["none","coward"]` too."""
    value = parse_value(text)
    if key == "sites" and isinstance(value, str) and value:
        return value.strip("[]").split(",")
    if key in _KEYWORDS:
        return value if isinstance(value, str | list) else text
    if isinstance(value, str) and not _is_one_value(key) and re.fullmatch(r"\[.*\]|.+,.+", value):
        return [parse_value(part.strip()) for part in value.strip("[]").split(",")]
    return value


def _located(values: Mapping[str, Any], home: Path) -> dict[str, Any]:
    """Paths start at `home`."""

    def locate(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [locate(key, item) for item in value]
        is_path = key in _KEYWORDS and isinstance(value, str) and value.strip() not in _KEYWORDS[key]
        return str((home / Path(value.strip()).expanduser()).resolve()) if is_path else value

    return {key: locate(key, value) for key, value in values.items()}


def _experiment(values: Mapping[str, Any]) -> Experiment:
    table: dict[str, Any] = {}
    for key, value in values.items():
        parent, name = parent_of(table, key)
        parent[name] = value.strip() if isinstance(value, str) else value
    # Each defence, attack and trigger may have a table of its own, so that one grid can hold several.
    for kind, known in (("defence", DEFENCES), ("attack", ATTACKS), ("trigger", TRIGGERS)):
        if isinstance(options := table.get(f"{kind}_options"), dict):
            own = {name: options.pop(name) for name in list(options) if isinstance(options[name], dict)}
            check_names(kind, [name for name in own if ":" not in name], known)
            options |= own.get(str(table.get(kind, getattr(Experiment, kind))), {})
    return Experiment.from_table(table)


def _name(experiment: Experiment) -> str:
    words = re.sub(r"[^A-Za-z0-9-]+", "_", f"{experiment.task}-{experiment.defence}-{experiment.attack}")
    return f"{words[:80]}-{tag(experiment.table())[:8]}"


def _is_one_value(key: str) -> bool:
    return key in _NEVER_AXES or key.startswith("labels.")
