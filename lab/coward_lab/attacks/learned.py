"""What attacks with an optimised trigger share: a pattern that is carried across rounds, and moved by signed steps."""

from collections.abc import Callable

import torch
from torch import Tensor

from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor, Drawn

Draw = Callable[[Tensor], Tensor]


class LearnedTrigger(Vanilla):
    """`opacity` says, for each pixel, how much of it is the pattern. The first attacker searches for all."""

    def __init__(self, stage: Stage, opacity: Tensor) -> None:
        super().__init__(stage)
        self._opacity = opacity.to(stage.network.device)
        self.memory["pattern"] = torch.full(stage.network.input_shape, 0.5)

    def backdoor(self, slot: int) -> Backdoor:
        return Backdoor(Drawn(self._drawing(self.memory["pattern"])), self.stage.backdoor.target)

    def train(self, turn: Turn) -> None:
        if turn.slot == 0:
            self.search(turn)
            turn.network.load(turn.broadcast)
        self.descend(turn)

    def search(self, turn: Turn) -> None:
        raise NotImplementedError

    def improve(self, loss: Callable[[Draw], Tensor], step: float) -> None:
        pattern = self.memory["pattern"].clone().requires_grad_()
        (slope,) = torch.autograd.grad(loss(self._drawing(pattern)), pattern)
        self.memory["pattern"] = (pattern.detach() - step * slope.sign().nan_to_num()).clamp(0, 1)

    def _drawing(self, pattern: Tensor) -> Draw:
        return lambda images: images.lerp(pattern.to(images.device), self._opacity)
