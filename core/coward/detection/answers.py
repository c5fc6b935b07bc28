"""A model's logits on secret inputs: the planting set, and for images also textures."""

from functools import partial

from torch import Tensor

from coward.detection import textures
from coward.detection.sketches import ANSWERS, TEXTURES
from coward.inputs.images import Images
from coward.keyed import Keyed
from coward.network import Network
from coward.states import State, StateView


class Answers:
    def __init__(self, network: Network, keyed: Keyed, planted: Tensor) -> None:
        self._network, self._inputs = network, {ANSWERS: planted}
        if isinstance(network.kind, Images):
            self._inputs[TEXTURES] = textures.generate(keyed, network.input_shape).to(network.device)
        self._sent: tuple[StateView, int, State] | None = None

    def sent(self, broadcast: StateView) -> State:
        """Kept while the broadcast and the size of batches stay the same."""
        size = self._network.largest_batch
        if self._sent is None or self._sent[0] is not broadcast or self._sent[1] != size:
            self._sent = broadcast, size, self._logits(broadcast)
        return self._sent[2]

    def compare(self, broadcast: StateView, state: StateView) -> tuple[State, State]:
        """The logits under each, taken in batches of one size."""
        size, returned, sent = self._network.largest_batch, self._logits(state), self.sent(broadcast)
        # Batch norm uses each batch's own statistics, and the batches shrink if the device runs out of memory.
        return (sent, returned) if size == self._network.largest_batch else self.compare(broadcast, state)

    def _logits(self, state: StateView) -> State:
        """Batch norm uses the inputs' own statistics, as in planting. Those in `state` play no part."""
        self._network.load(state)
        logits = partial(self._network.logits, statistics="batch", often=True)
        return {key: logits(inputs) for key, inputs in self._inputs.items()}
