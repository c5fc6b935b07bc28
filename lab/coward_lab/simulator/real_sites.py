"""Sites that bring their own data: a file or a folder each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from coward.data import Examples, has_test_split
from coward.errors import InputError
from coward.tasks import Task
from coward_lab.partition import FEWEST

HELD_OUT = 1 / 3
"""Of a site's data, where it has no held-out part."""


@dataclass(frozen=True)
class RealSite:
    train: Examples
    test: Examples


def read_sites(
    task: Task, paths: Sequence[str], *, seed: int, most_train: int | None, most_test: int | None
) -> dict[str, RealSite]:
    """By name. Under a limit on all sites' examples together, each keeps the same share of its own."""
    train, test = zip(*(_parts(task, Path(path), seed) for path in paths), strict=True)
    sites = map(RealSite, _at_most(train, most_train, seed), _at_most(test, most_test, seed))
    return dict(zip(_names(paths), sites, strict=True))


def pooled(parts: Iterable[Examples]) -> Examples:
    inputs, labels = zip(*((part.inputs, part.labels) for part in parts), strict=True)
    return Examples(torch.cat(inputs), torch.cat(labels))


def _names(paths: Sequence[str]) -> list[str]:
    stems = [Path(path).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else [f"site-{number + 1}" for number in range(len(paths))]


def _parts(task: Task, path: Path, seed: int) -> tuple[Examples, Examples]:
    whole = task.read(path).examples
    if has_test_split(path, ""):
        return whole, task.read(path, split="test").examples
    if len(whole) <= FEWEST:
        raise InputError(f"{path} holds {len(whole)} {task.kind.noun}, too few both to train on and to hold out")
    shuffled, count = whole.sample(len(whole), seed), round(HELD_OUT * len(whole))
    return shuffled[count:], shuffled[:count]


def _at_most(parts: Sequence[Examples], most: int | None, seed: int) -> list[Examples]:
    share = min(1.0, most / sum(map(len, parts))) if most else 1.0
    return [part.sample(max(FEWEST, round(share * len(part))), seed).in_memory() for part in parts]
