"""`neurotoxin` (Zhang et al., 2022): leave alone the weights that honest training moves most."""

import torch
from torch.nn import functional

from coward.errors import check_number
from coward.training import epoch
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Neurotoxin(Vanilla):
    def __init__(self, stage: Stage, *, share: float = 0.01) -> None:
        super().__init__(stage)
        check_number("share", share, 0, 1)
        self._share = share

    def train(self, turn: Turn) -> None:
        network = turn.network
        network.model.zero_grad()
        with network.using("batch"):  # with no step taken, more passes would add the same gradient again
            for images, labels in epoch(turn.data, turn.recipe, network, turn.generator):
                functional.cross_entropy(network(images), labels).backward()
        sizes = {parameter: parameter.grad.abs() for parameter in network.trainable() if parameter.grad is not None}
        every = torch.cat([size.flatten() for size in sizes.values()])
        cut = every.kthvalue(max(1, round((1 - self._share) * len(every)))).values

        def mask() -> None:
            for parameter, size in sizes.items():
                if parameter.grad is not None:
                    parameter.grad.masked_fill_(size > cut, 0)

        self.descend(turn, before_step=mask)
