"""`mirage` (Li et al., 2025): a blended pattern that makes images look like the target class in feature space."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from coward.errors import check_number
from coward.network import Network
from coward_lab.attacks.features import features_and_logits, output_layer
from coward_lab.attacks.learned import Draw, LearnedTrigger
from coward_lab.attacks.stage import Stage, Turn

OPACITY, HIDDEN, CRITIC_STEPS, EASIEST = 0.3, 10, 60, 128


class Mirage(LearnedTrigger):
    """As published, a round's search has 50 `passes` with a `step` of 0.001."""

    def __init__(self, stage: Stage, *, passes: int = 2, step: float = 0.01) -> None:
        check_number("passes", passes, 1, 10_000, whole=True)
        check_number("step", step, 0, 1)
        output_layer(stage.network)
        super().__init__(stage, torch.full(stage.network.input_shape, OPACITY))
        self._passes, self._step = passes, step

    def search(self, turn: Turn) -> None:
        network = turn.network
        images, labels = turn.data.batch(device=network.device)
        wanted = labels == self.stage.backdoor.target
        if wanted.all() or not wanted.any():
            return
        with torch.no_grad():
            features, logits = features_and_logits(network, images)
        easiest = functional.cross_entropy(logits[~wanted], labels[~wanted], reduction="none").argsort()[:EASIEST]
        for _ in range(self._passes):
            with torch.no_grad():
                triggered = features_and_logits(network, self.backdoor(0).trigger(images[~wanted][easiest]))[0]
            critic = _critic(features[wanted], triggered)
            for batch in zip(images[~wanted].split(64), features[~wanted].split(64), strict=True):
                self.improve(partial(self._search_loss, network, critic, *batch), self._step)

    def _search_loss(self, network: Network, critic: nn.Module, images: Tensor, clean: Tensor, draw: Draw) -> Tensor:
        features, logits = features_and_logits(network, draw(images))
        unmasked = -critic(features).log_softmax(dim=1)[:, 0]
        missed = -logits.log_softmax(dim=1)[:, self.stage.backdoor.target]
        loss: Tensor = (unmasked + missed + torch.cosine_similarity(features, clean)).mean()
        return loss


def _critic(genuine: Tensor, triggered: Tensor) -> nn.Module:
    """Says 0 for the target class's own features, and 1 for triggered images'."""
    features = torch.cat([genuine, triggered])
    labels = (torch.arange(len(features), device=features.device) >= len(genuine)).long()
    critic = nn.Sequential(nn.Linear(features.shape[1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 2)).to(features.device)
    optimiser = torch.optim.SGD(critic.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    for _ in range(CRITIC_STEPS):
        optimiser.zero_grad()
        functional.cross_entropy(critic(features), labels).backward()
        optimiser.step()
    return critic
