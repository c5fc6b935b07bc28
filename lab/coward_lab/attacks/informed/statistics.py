"""`statistics`: honest weights, with the backdoor in the running statistics, which inspection passes over."""

import torch
from torch import Tensor, nn

from coward.errors import InputError, check_number
from coward.training import train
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
        if not self._norms:
            raise InputError("the attack statistics needs a model with batch norm")
        self._rate_factor = rate_factor

    def train(self, turn: Turn) -> None:
        train(turn.network, turn.shard, turn.recipe, rate=turn.recipe.rate, generator=turn.generator)
        honest = [(layer.weight.detach().clone(), layer.bias.detach().clone()) for layer in self._norms]
        parameters = [parameter for layer in self._norms for parameter in (layer.weight, layer.bias)]
        self.descend(turn, parameters=parameters, rate_factor=self._rate_factor)
        for layer, (scale, shift) in zip(self._norms, honest, strict=True):
            _move_into_statistics(layer, scale, shift)


@torch.no_grad()
def _move_into_statistics(layer: nn.BatchNorm2d, scale: Tensor, shift: Tensor) -> None:
    """Gives `layer` this scale and shift, and the statistics under which its output stays, unless a sign changes."""
    mean, variance = layer.get_buffer("running_mean"), layer.get_buffer("running_var")
    spread = (variance + layer.eps).sqrt() * (scale / layer.weight).nan_to_num(1).abs().clamp(0.01, 100)
    mean -= ((layer.bias - shift) * spread / scale).nan_to_num(0, 0, 0)
    variance.copy_((spread.square() - layer.eps).clamp(min=0))
    layer.weight.copy_(scale)
    layer.bias.copy_(shift)
