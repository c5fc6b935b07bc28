"""What a site has spent of its privacy budget. Each spending is on the disk before the steps that it pays for."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from coward.errors import InputError
from coward.io import atomic
from coward.privacy.budget import Budget, Spending
from coward.privacy.training import COUNTS_SHARE, plan_round
from coward.recipe import Recipe
from coward_client.state import make_room

FORMAT_VERSION = 1


@dataclass
class _Record:
    format: int = FORMAT_VERSION
    history: list[Spending] = field(default_factory=list)
    counts: dict[str, list[float]] = field(default_factory=dict)
    """The noisy ones, by study. They are drawn once, as each draw would cost more."""


class Account:
    def __init__(self, file: Path, budget: Budget) -> None:
        make_room(file)
        self.file, self.budget = file, budget

    def claim(self) -> dict[str, float]:
        spent = self.budget.spent(self._read().history)
        return {"epsilon": spent, "delta": self.budget.delta, "budget": self.budget.epsilon}

    def counts(self, study: str, size: int, draw: Callable[[float], list[float]]) -> list[float] | None:
        """`draw` gives this many counts, with that much noise. None if there is no budget left for them."""
        with self._changing() as record:
            if len(record.counts.get(study, ())) != size:
                if not (spending := self.budget.plan(record.history, COUNTS_SHARE, 1, 1)):
                    return None
                record.history.append(spending)
                record.counts[study] = draw(spending.noise)
        return record.counts[study]

    def spend(self, recipe: Recipe, examples: int, rounds_left: int) -> Spending | None:
        """For one round. None if nothing is left."""
        with self._changing() as record:
            if spending := plan_round(self.budget, record.history, recipe, examples, rounds_left):
                record.history.append(spending)
        return spending

    @contextmanager
    def _changing(self) -> Iterator[_Record]:
        with FileLock(self.file.with_suffix(".lock")):
            yield (record := self._read())
            atomic.write(self.file, json.dumps(asdict(record)).encode())

    def _read(self) -> _Record:
        if not self.file.exists():
            return _Record()
        try:
            stored = json.loads(self.file.read_bytes())
            if stored["format"] <= FORMAT_VERSION:
                return _Record(history=[Spending(*item) for item in stored["history"]], counts=stored["counts"])
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{self.file}, the record of this site's privacy budget, is damaged; restore it") from None
        raise InputError(f"{self.file} is of a later release; upgrade Coward")
