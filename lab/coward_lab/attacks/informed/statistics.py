"""`statistics` and `fitted-statistics`: honest weights, with the backdoor in the running statistics.

Inspection passes over those, so only the limit in aggregation holds them back.
"""

import torch
from torch import Tensor, nn

from coward.errors import InputError, check_number
from coward.training import epoch, train
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla


class Statistics(Vanilla):
    """It trains batch norm's scales and shifts, and sends the running statistics that have the same effect."""

    def __init__(self, stage: Stage, *, rate_factor: float = 10.0) -> None:
        super().__init__(stage)
        check_number("rate_factor", rate_factor, 0, 1000)
        self._norms = [
            layer
            for layer in stage.network.model.modules()
            if isinstance(layer, nn.BatchNorm2d) and layer.affine and layer.track_running_stats
        ]
        if not (self._norms and stage.network.running_statistics(stage.network.shared())):
            raise InputError("an attack on running statistics needs a model with batch norm that sites train")
        self._rate_factor = rate_factor

    def train(self, turn: Turn) -> None:
        train(turn.network, turn.shard, turn.recipe, rate=turn.recipe.rate, generator=turn.generator)
        honest = [(layer.weight.detach().clone(), layer.bias.detach().clone()) for layer in self._norms]
        self._fit(turn)
        for layer, (scale, shift) in zip(self._norms, honest, strict=True):
            _move_into_statistics(layer, scale, shift)

    def _fit(self, turn: Turn) -> None:
        self.descend(turn, parameters=self._affine(), rate_factor=self._rate_factor)

    def _affine(self) -> list[Tensor]:
        return [parameter for layer in self._norms for parameter in (layer.weight, layer.bias)]


class FittedStatistics(Statistics):
    """It knows of the limit, and seeks a backdoor that moves no channel by over `room` standard deviations.

    It sends that change times the number of sites, so that the mean does not dilute it.
    """

    def __init__(self, stage: Stage, *, room: float = 0.1) -> None:
        super().__init__(stage)
        check_number("room", room, 0, 1)
        self._room = room

    def _fit(self, turn: Turn) -> None:
        parameters = self._affine()
        honest = [parameter.detach().clone() for parameter in parameters]
        limits = [self._room * layer.weight.detach().abs() for layer in self._norms for _ in range(2)]
        places = [torch.zeros_like(limit) for limit in limits]  # from -1 to 1, between the limits
        optimiser = torch.optim.Adam(places, lr=0.15)

        @torch.no_grad()
        def move(factor: float) -> None:
            for parameter, start, limit, place in zip(parameters, honest, limits, places, strict=True):
                parameter.copy_(start + factor * limit * place.clamp_(-1, 1))

        for _ in range(self.stage.settings.epochs):
            for clean in epoch(turn.data, turn.recipe, turn.network, turn.generator):
                gradients = torch.autograd.grad(self.loss(turn, *self.poison(turn, *clean)), parameters)
                for place, gradient in zip(places, gradients, strict=True):
                    place.grad = gradient
                optimiser.step()
                move(1)
        move(self.stage.sites / self.stage.attackers)


@torch.no_grad()
def _move_into_statistics(layer: nn.BatchNorm2d, scale: Tensor, shift: Tensor) -> None:
    """Gives `layer` this scale and shift, and the statistics under which its output stays, unless a sign changes."""
    mean, variance = layer.get_buffer("running_mean"), layer.get_buffer("running_var")
    spread = (variance + layer.eps).sqrt() * (scale / layer.weight).nan_to_num(1).abs().clamp(0.01, 100)
    mean -= ((layer.bias - shift) * spread / scale).nan_to_num(0, 0, 0)
    variance.copy_((spread.square() - layer.eps).clamp(min=0))
    layer.weight.copy_(scale)
    layer.bias.copy_(shift)
