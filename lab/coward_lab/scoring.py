"""How a defence did, measured by someone who knows who attacked."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from coward.data import Examples
from coward.network import Network
from coward.training import accuracy, predict
from coward_lab.triggers.base import Backdoor


def attack_scores(network: Network, test: Examples, goals: Sequence[Backdoor]) -> dict[str, float]:
    """`attack_success` leaves out inputs whose class is not meant to change. `attack_success_all` counts them."""
    labels = test.labels.cpu()
    diverted = [(predict(network, test, goal.trigger) == goal.wanted(labels)).double() for goal in goals]
    others = [hits[labels != goal.wanted(labels)] for hits, goal in zip(diverted, goals, strict=True)]
    return {
        "attack_success": fmean(float(hits.mean().nan_to_num()) for hits in others),
        "attack_success_all": fmean(float(hits.mean()) for hits in diverted),
    }


def model_scores(network: Network, test: Examples, goals: Sequence[Backdoor]) -> dict[str, float]:
    return {"accuracy": accuracy(network, test), **attack_scores(network, test, goals)}


def detection_rates(updates: Iterable[tuple[bool, bool | None]]) -> dict[str, float]:
    """From whether each update was poisoned and whether it was flagged. One that was not scored does not count."""
    flags: dict[bool, list[bool]] = {True: [], False: []}
    for poisoned, flagged in updates:
        if flagged is not None:
            flags[poisoned].append(flagged)
    true, false = (sum(flags[kind]) / max(1, len(flags[kind])) for kind in (True, False))
    return {"true_positive_rate": true, "false_positive_rate": false}


def score_columns(updates: Iterable[Mapping[str, Any]]) -> list[str]:
    return sorted({key for row in updates for key in row if key.startswith("score_")})


def suspicions(updates: Iterable[Mapping[str, Any]], column: str) -> list[float]:
    """A column's scores, turned so that higher is more suspicious. Retention alone is suspicious when low."""
    return [-row[column] if column == "score_retention" else row[column] for row in updates]
