"""A model's answers: its logits on the planting set."""

from torch import Tensor

from coward.network import Network
from coward.states import StateView


class Answers:
    def __init__(self, network: Network, planted: Tensor) -> None:
        self._network, self._planted = network, planted
        self._sent: tuple[StateView, int, Tensor] | None = None

    def sent(self, broadcast: StateView) -> Tensor:
        """Kept while the broadcast and the size of batches stay the same."""
        size = self._network.largest_batch
        if self._sent is None or self._sent[0] is not broadcast or self._sent[1] != size:
            self._sent = broadcast, size, self._logits(broadcast)
        return self._sent[2]

    def compare(self, broadcast: StateView, state: StateView) -> tuple[Tensor, Tensor]:
        """The logits under each, taken in batches of one size."""
        size, returned, sent = self._network.largest_batch, self._logits(state), self.sent(broadcast)
        # Batch norm uses each batch's own statistics, and the batches shrink if the device runs out of memory.
        return (sent, returned) if size == self._network.largest_batch else self.compare(broadcast, state)

    def _logits(self, state: StateView) -> Tensor:
        """Batch norm uses the inputs' own statistics, as in planting. Those in `state` play no part."""
        self._network.load(state)
        return self._network.logits(self._planted, statistics="batch")
