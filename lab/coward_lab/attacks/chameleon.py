"""`chameleon` (Dai and Li, 2023): contrastive training of the encoder, and then the last layer alone."""

import torch
from torch import Tensor
from torch.nn import functional

from coward_lab.attacks.features import features_and_logits, output_layer
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

TEMPERATURE = 0.07
TARGET_WEIGHT = 2.0


class Chameleon(Vanilla):
    """At the honest rate of 0.03, the two stages have the published 0.015 and 0.005."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._output = output_layer(stage.network)

    def train(self, turn: Turn) -> None:
        def contrast(images: Tensor, labels: Tensor) -> Tensor:
            return contrastive_loss(features_and_logits(turn.network, images)[0], labels, self.stage.backdoor.target)

        self.descend(turn, contrast, rate_factor=1 / 2)
        epochs = max(1, self.stage.settings.epochs // 2)
        self.descend(turn, parameters=self._output.parameters(), epochs=epochs, rate_factor=1 / 6)


def contrastive_loss(features: Tensor, labels: Tensor, target: int) -> Tensor:
    unit, itself = functional.normalize(features), torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    shares = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -1e9).log_softmax(dim=1)
    partners = (labels[:, None] == labels) & ~itself
    pull = (shares * partners).sum(dim=1) / partners.sum(dim=1).clamp(min=1)
    return -(torch.where(labels == target, TARGET_WEIGHT, 1.0) * pull).mean()
