"""A site's updates, summed as sketches. A backdoor pushes the same way in every round, and noise does not."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torch import Tensor

from coward.states import State, StateView

LONG, SHORTER = 0.88, 4  # what a sum of about eight updates keeps from one to the next; the other fades faster
SHORT = LONG**SHORTER
MOST_SITES = 32


@dataclass(frozen=True)
class Summed:
    """The short sum is for an attacker who starts late, whose honest past dilutes the long one."""

    long: StateView = field(default_factory=dict)
    short: StateView = field(default_factory=dict)
    count: float = 0.0

    @property
    def counts(self) -> tuple[float, float]:
        """How many updates each sum holds, counted as they fade."""
        return self.count, (1 - (1 - (1 - LONG) * self.count) ** SHORTER) / (1 - SHORT)

    def plus(self, sketch: State, weight: float) -> "Summed":
        """`weight` is below 1 for a short update, so that small steps back cannot cancel long steps forward."""
        long, short = _Added(self.long, LONG, sketch, weight), _Added(self.short, SHORT, sketch, weight)
        return Summed(long, short, LONG * self.count + 1)

    def stored(self) -> "Summed":
        """With tensors of its own, for a sum that outlasts the round."""
        return Summed(dict(self.long), dict(self.short), self.count)


class _Added(StateView):
    """Adds a layer when it is read, so that a large round holds no second copy of every sketch."""

    def __init__(self, total: StateView, kept: float, sketch: State, weight: float) -> None:
        self._total, self._kept, self._sketch, self._weight = total, kept, sketch, weight

    def __getitem__(self, key: str) -> Tensor:
        return (self._weight * self._sketch[key].float() + self._kept * self._total.get(key, 0)).half()

    def __iter__(self) -> Iterator[str]:
        return iter(self._sketch)

    def __len__(self) -> int:
        return len(self._sketch)
