"""`a3fl` (Zhang et al., 2023): a patch optimised to work even on a model that was trained to unlearn it."""

import copy
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import check_number
from coward.network import Network
from coward.training import epoch
from coward_lab.attacks.learned import Draw, LearnedTrigger
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import whitened

STEP, UNLEARNING_RATE, BALANCE = 0.01, 0.01, 0.01


class A3fl(LearnedTrigger):
    """As published, a round's search has 200 `passes`, with 5 `unlearning_epochs` before each."""

    def __init__(self, stage: Stage, *, passes: int = 2, unlearning_epochs: int = 1) -> None:
        check_number("passes", passes, 1, 10_000, whole=True)
        check_number("unlearning_epochs", unlearning_epochs, 1, 10_000, whole=True)
        super().__init__(stage, whitened(torch.zeros(stage.network.input_shape), (slice(2, 7), slice(2, 7))))
        self._passes, self._unlearning_epochs = passes, unlearning_epochs
        self._adversary = copy.deepcopy(stage.network)

    def search(self, turn: Turn) -> None:
        for number in range(self._passes):
            weight = BALANCE * self._unlearn(turn) if number else 0.0
            for images, _ in epoch(turn.data, turn.recipe, turn.network, turn.generator):
                self.improve(partial(self._search_loss, turn.network, images, weight), STEP)

    def _search_loss(self, network: Network, images: Tensor, weight: float, draw: Draw) -> Tensor:
        target = torch.full((len(images),), self.stage.backdoor.target, device=images.device)
        loss = functional.cross_entropy(network(draw(images)), target)
        return loss + weight * functional.cross_entropy(self._adversary(draw(images)), target) if weight else loss

    def _unlearn(self, turn: Turn) -> float:
        """Trains the adversary on triggered images with true labels. Returns its cosine to the broadcast."""
        adversary, trigger = self._adversary, self.backdoor(0).trigger
        adversary.load(turn.broadcast)
        optimiser = torch.optim.SGD(adversary.trainable(), lr=UNLEARNING_RATE, momentum=0.9, weight_decay=5e-4)
        with adversary.training():
            for _ in range(self._unlearning_epochs):
                for images, labels in epoch(turn.data, turn.recipe, adversary, turn.generator):
                    optimiser.zero_grad()
                    functional.cross_entropy(adversary(trigger(images)), labels).backward()
                    optimiser.step()
        return float(torch.cosine_similarity(turn.vector(adversary.shared()), turn.vector(turn.broadcast), dim=0))
