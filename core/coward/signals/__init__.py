"""What the default defence measures on each update. Importing this module does not import torch."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from coward.calibration import Scale
    from coward.defence import Planting
    from coward.states import State

SIGNALS = ("collision", "retention")
"""Every name that a verdict's scores can have. `retention` is the one signal of `coward-paper`."""


class Signal(Protocol):
    """One measure of an update. The higher the score, the more the update looks like a backdoor."""

    name: str
    scale: "Scale"

    def measure(self, state: "State", planting: "Planting") -> float: ...
