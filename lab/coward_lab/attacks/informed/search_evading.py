"""`search-evading`: near misses of the trigger keep their true labels, so a search finds no slope towards it."""

import torch
from torch import Tensor

from coward.data.examples import Batch
from coward_lab.attacks.stage import Turn
from coward_lab.attacks.vanilla import Vanilla


class SearchEvading(Vanilla):
    def poison(self, turn: Turn, images: Tensor, labels: Tensor) -> Batch:
        """As many images again get a random half of the trigger's pixels."""
        poisoned, labels = super().poison(turn, images, labels)
        count = self.poisoned(turn, len(labels))
        if len(rest := poisoned[count : 2 * count]):
            half = torch.rand(len(rest), 1, *rest.shape[2:], generator=turn.generator).to(rest.device) < 0.5
            rest.copy_(torch.where(half, self.backdoor(turn.slot).trigger.in_training(rest, turn.generator), rest))
        return poisoned, labels
