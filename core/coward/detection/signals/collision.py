"""Collision: training a backdoor into the model overwrites the watermark, and honest training leaves more of it."""

from torch import Tensor
from torch.nn import functional

from coward.defence import Planting
from coward.detection.calibration import Scale
from coward.detection.signals import Reading, Signal
from coward.states import State, StateView
from coward.watermark.secret import SecretWatermark


class Collision(Signal):
    """How far the cross-entropy on the planting set has risen. A count of hits would hide a partial loss.

    A site with skewed classes raises their logits on every image alike. That shift is taken out first.
    """

    name = "collision"
    # Rises far below the offset all mean that the watermark is intact, so their ratios must not count.
    scale = Scale(
        offset=0.25,
        least_spread=0.18,
        early_spread=0.25,
        most_spread=0.4,
        spreads_among_few=(0.3, 0.55),
        slopes=(0.15, 0.3, 1),
        growth=2,
        size_excuses=False,  # a faint trigger takes long training, and would hide in the allowance
    )

    def __init__(self, watermark: SecretWatermark) -> None:
        self._watermark = watermark
        self._sent: tuple[Planting, int, Tensor] | None = None

    def measure(self, state: State, planting: Planting, memory: StateView) -> Reading:
        size, returned = self._watermark.batch_size, self._watermark.logits(state)
        if self._sent is None or self._sent[0] is not planting or self._sent[1] != size:
            self._sent = planting, size, self._watermark.logits(planting.broadcast)
        if size != self._watermark.batch_size:
            return self.measure(state, planting, memory)
        sent = self._sent[2]
        labels, shift = self._watermark.planting_set.labels, (returned - sent).mean(dim=0)
        rise = functional.cross_entropy(returned - shift, labels) - functional.cross_entropy(sent, labels)
        return Reading(float(rise.clamp(min=0)), suspected_class=int(shift.argmax()))
