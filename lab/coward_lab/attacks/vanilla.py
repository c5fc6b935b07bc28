"""`vanilla`: ordinary training, with part of each batch triggered and relabelled. Every attack starts from it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from coward.data.examples import Batch
from coward.states import State
from coward.training import epoch
from coward.training.optimisers import make_optimiser
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import Backdoor

Loss = Callable[[Tensor, Tensor], Tensor]


class Vanilla:
    """One object plays all the attackers, so they can collude. Override `train`, `loss` or `backdoor`."""

    shares_data = False
    """Whether all attackers poison the same images."""
    keeps_shard = False
    """Whether it trains on `turn.shard` rather than `turn.data`. A run records the class counts of that one."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.memory: State = {}
        """All that lasts from one round to the next. A checkpoint holds it."""

    def backdoor(self, slot: int) -> Backdoor:
        """What attacker `slot` trains."""
        return self.stage.backdoor

    def goals(self) -> list[Backdoor]:
        """Attack success is the mean over these."""
        return [self.backdoor(0)]

    def attacks_in(self, number: int) -> bool:
        """In other rounds the attackers train honestly, and count as honest."""
        return True

    def train(self, turn: Turn) -> None:
        self.descend(turn)

    def loss(self, turn: Turn, images: Tensor, labels: Tensor) -> Tensor:
        """On a batch that is already poisoned."""
        return functional.cross_entropy(turn.network(images), labels)

    def poison(self, turn: Turn, images: Tensor, labels: Tensor) -> Batch:
        backdoor, count = self.backdoor(turn.slot), self.poisoned(turn, len(labels))
        if not count:
            return images, labels
        triggered = backdoor.trigger.in_training(images[:count], turn.generator)
        relabelled = torch.cat([torch.full_like(labels[:count], backdoor.target), labels[count:]])
        return torch.cat([triggered, images[count:]]), relabelled

    def poisoned(self, turn: Turn, batch_size: int) -> int:
        return round(self.stage.settings.poisoned_share * batch_size)

    def descend(
        self,
        turn: Turn,
        loss: Loss | None = None,
        *,
        parameters: Iterable[Tensor] | None = None,
        epochs: int | None = None,
        rate_factor: float = 1.0,
        before_step: Callable[[], object] = lambda: None,
        after_step: Callable[[], object] = lambda: None,
    ) -> None:
        network, settings = turn.network, self.stage.settings
        recipe = replace(turn.recipe, batch_size=settings.batch_size or turn.recipe.batch_size)
        rate = rate_factor * (recipe.rate if settings.rate is None else settings.rate)
        optimiser = make_optimiser(network.model.parameters() if parameters is None else parameters, recipe, rate)
        schedule = torch.optim.lr_scheduler.StepLR(optimiser, 2, settings.decay)
        with network.training():
            for _ in range(epochs or settings.epochs):
                for clean in epoch(turn.data, recipe, network, turn.generator):
                    batch = self.poison(turn, *clean)
                    network.model.zero_grad()
                    (loss(*batch) if loss else self.loss(turn, *batch)).backward()
                    before_step()
                    optimiser.step()
                    after_step()
                schedule.step()
