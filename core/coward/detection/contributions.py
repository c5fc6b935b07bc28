"""A site's updates, summed as sketches. A backdoor pushes the same way in every round, and noise does not."""

from dataclasses import dataclass, field

from coward.detection.sketches import BY_CLASS
from coward.states import State

LONG, SHORT = 0.88, 0.6  # what a sum keeps from one update to the next: about eight of them, and about three
MOST_SITES = 32


@dataclass(frozen=True)
class Summed:
    """The short sum is for an attacker who starts late, whose honest past dilutes the long one."""

    long: State = field(default_factory=dict)
    short: State = field(default_factory=dict)
    count: float = 0.0

    def plus(self, sketch: State, weight: float) -> "Summed":
        """`weight` is below 1 for a short update, so that small steps back cannot cancel long steps forward."""

        def added(total: State, kept: float, keys: list[str]) -> State:
            return {key: (weight * sketch[key].float() + kept * total.get(key, 0)).half() for key in keys}

        by_class = [key for key in BY_CLASS if key in sketch]
        return Summed(added(self.long, LONG, list(sketch)), added(self.short, SHORT, by_class), LONG * self.count + 1)
