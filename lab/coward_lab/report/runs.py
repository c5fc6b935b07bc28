"""Finished runs as flat rows, which is also the form in which results are committed."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from coward.errors import InputError
from coward.io.config import flatten
from coward_lab.results import SUMMARY, Result
from coward_lab.scoring import detection_rates

Row = dict[str, Any]
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

FIGURES = (
    "true_positive_rate",
    "false_positive_rate",
    "attack_success",
    "accuracy",
    "false_positive_rate_late",
    "attack_success_all",
    "attack_success_last_ten",
    "attack_success_before",
    "local_attack_success",
    "accuracy_last_ten",
    "worst_site_flag_rate",
    "watermark_strength",
    "first_success",
    "first_success_switched",
    "retention_switched",
    "retention_unswitched",
    "bias",
    "accuracy_exported",
    "pooled_regression",
    "explained",
)
BY_SITE = ("site_accuracy", "site_alone", "site_shared", "site_own")
_ABOUT_THE_RUN = ("run", "seed", "published", "notes", "hardware", "site_names", *BY_SITE)
_OF_THIS_MACHINE = ("data", "device", "threads", "classes")


def find_results(folder: Path) -> dict[str, Result]:
    """Every result at or under `folder`, by its path from there."""
    found = {str(file.parent.relative_to(folder)): Result.read(file.parent) for file in sorted(folder.rglob(SUMMARY))}
    if not (found := {name: result for name, result in found.items() if "experiment" in result.summary}):
        raise InputError(f"{folder} holds neither a federation nor results of `coward simulate`")
    return found


def as_row(name: str, result: Result) -> Row:
    summary = dict(result.summary)
    if late := [item["attack_success"] for item in summary.get("curve", [])[-10:] if "attack_success" in item]:
        summary["attack_success_last_ten"] = fmean(late)
    keys = flatten(summary["experiment"])
    # The paper counts from the attack's first round, when its watermark has long been planted.
    if attacked := [item for item in result.updates if item["round"] >= keys["attack_from"]]:
        rates = detection_rates((item["poisoned"], item["flagged"]) for item in attacked)
        summary["false_positive_rate_late"] = rates["false_positive_rate"]
    row: Row = {"run": name} | {key: round(summary[key], 4) for key in FIGURES if summary.get(key) is not None}
    row |= {
        key: str(value) if isinstance(value, list) else value
        for key, value in keys.items()
        if key not in _OF_THIS_MACHINE and value is not None
    }
    row |= {key: "/".join(Path(row[key]).parts[-2:]) for key in ("initial_weights", "sample") if key in row}
    if sites := keys.get("sites"):
        row["sites"] = Path(os.path.commonpath(sites)).name
    row |= {f"seconds.{phase}": round(seconds, 1) for phase, seconds in summary["seconds"].items()}
    row |= {key: " ".join(f"{figure:.4f}" for figure in summary[key].values()) for key in BY_SITE if summary.get(key)}
    if "site_own" in summary:
        row["site_names"] = " ".join(summary["site_own"])
    return row | {"notes": "; ".join(summary["notes"]), "hardware": summary["hardware"]}


def setting(row: Mapping[str, Any]) -> Row:
    """The keys that make two rows the same experiment, whatever their seeds."""
    return {
        key: value
        for key, value in row.items()
        if key not in (*FIGURES, *_ABOUT_THE_RUN) and not key.startswith("seconds.")
    }


def grouped(rows: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups
