"""What the default defence measures on each update. Importing this module does not import torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from coward.defence import Planting
    from coward.detection.calibration import Scale
    from coward.states import State, StateView

SIGNALS = ("collision", "direction", "record", "retention")
"""The signals of `coward`, and `retention`, the one signal of `coward-paper`."""
MOST_PEERS = 16

Item = TypeVar("Item")


@dataclass(frozen=True)
class Reading:
    score: float | None
    """None while the signal has nothing to compare the update with."""
    sketch: "State" = field(default_factory=dict)
    """What the signal learns from, if the update turns out to be ordinary."""
    suspected_class: int | None = None


class Signal:
    """One measure of an update. The higher the score, the more the update looks like a backdoor."""

    name: str
    scale: "Scale"
    applies = True
    """False if the model has nothing for this signal to measure."""

    def measure(self, state: "State", planting: "Planting", memory: "StateView") -> Reading:
        raise NotImplementedError

    def among_peers(
        self, sketches: Mapping[str, "State"], peers: Sequence[str], memory: "StateView"
    ) -> dict[str, float]:
        """Scores against this round's `peers`, which stand in for a memory that is empty, or that the site taught."""
        return {}

    def learn(self, memory: "StateView", sketches: Sequence["State"]) -> "State":
        """The memory after a round, from the sketches of its ordinary updates."""
        return {}


def at_most(count: int, items: Sequence[Item]) -> Sequence[Item]:
    """Spread evenly over `items`."""
    return items[:: -(-len(items) // count) or 1]
