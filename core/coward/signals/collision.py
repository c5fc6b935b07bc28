"""Collision: training a backdoor into the model overwrites the watermark, and honest training leaves more of it."""

from coward.calibration import Scale
from coward.defence import Planting
from coward.signals import Reading, Signal
from coward.states import State, StateView
from coward.watermark.secret import SecretWatermark


class Collision(Signal):
    """The cross-entropy of the site's model on the planting set. A count of hits would hide a partial loss."""

    name = "collision"
    # Losses far below the offset all mean that the watermark is intact, so their ratios must not count.
    scale = Scale(offset=0.5, least_spread=0.25, early_spread=0.5)

    def __init__(self, watermark: SecretWatermark) -> None:
        self._watermark = watermark

    def measure(self, state: State, planting: Planting, memory: StateView) -> Reading:
        return Reading(self._watermark.loss(state))
