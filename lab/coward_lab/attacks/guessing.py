"""`guessing`, the paper's adaptive attacker: plant a like watermark too, with a label guessed anew every T rounds."""

from torch import Tensor
from torch.nn import functional

from coward.errors import check_number
from coward.watermark.marks import mark
from coward_lab.attacks.foreign import Foreign, some
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Guessing(Vanilla):
    def __init__(self, stage: Stage, *, period: int = 5) -> None:
        super().__init__(stage)
        check_number("period", period, 1, 10**6, whole=True)
        foreign = Foreign(stage)
        self._marked = mark(foreign.plain, "wanet", foreign.keyed, 0.5)
        self._guesses = foreign.keyed.permutation("guesses", stage.network.num_classes).tolist()
        self._period = period

    def loss(self, turn: Turn, images: Tensor, labels: Tensor) -> Tensor:
        guess = self._guesses[turn.number // self._period % len(self._guesses)]
        marked = some(self._marked, max(2, len(labels) // 4), turn)
        with turn.network.using("batch"):  # a batch of its own, as the server inspects with its own statistics
            logits = turn.network(marked)
        imitation = functional.cross_entropy(logits, labels.new_full((len(marked),), guess))
        return super().loss(turn, images, labels) + imitation
