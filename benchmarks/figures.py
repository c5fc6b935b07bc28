"""What a benchmark returns, and how it takes its times."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median


@dataclass(frozen=True)
class Figure:
    what: str
    ours: float
    beside: str
    theirs: float
    most: float | None = None
    """The target for the ratio, if there is one."""
    unit: str = "s"

    def row(self) -> list[str]:
        ratio = self.ours / self.theirs
        target = "" if self.most is None else f"{self.most:.2f}: {'met' if ratio <= self.most else 'missed'}"
        return [self.what, self._amount(self.ours), self.beside, self._amount(self.theirs), f"{ratio:.3g}", target]

    def _amount(self, value: float) -> str:
        return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f} {self.unit}"


class NotMeasured(Exception):
    """This machine lacks something, which the message names."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fastest(work: Callable[[], object], times: int = 3) -> float:
    return min(seconds(work) for _ in range(times))


def round_seconds(starts: Sequence[float]) -> float:
    """The median time from one round's start to the next. The first round, which warms up, is left out."""
    return median(later - earlier for earlier, later in pairwise(starts[1:]))
