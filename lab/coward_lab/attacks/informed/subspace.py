"""`subspace`: each layer's update is kept within the directions that honest updates take."""

import torch
from torch import Tensor

from coward.errors import check_number
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

REHEARSALS, KEPT = 3, 0.8


class Subspace(Vanilla):
    """It learns them from honest training of its own, and keeps those that hold this `share` of its energy."""

    def __init__(self, stage: Stage, *, share: float = 0.9) -> None:
        super().__init__(stage)
        check_number("share", share, 0.01, 1)
        self._share = share

    def train(self, turn: Turn) -> None:
        layers = {name: item for name, item in turn.network.model.named_parameters() if item.dim() > 1}
        if turn.slot == 0:
            self._rehearse(turn, list(layers))
        projectors = {name: self._projector(name).to(turn.network.device) for name in layers}

        def confine() -> None:
            for name, parameter in layers.items():
                if parameter.grad is not None:
                    parameter.grad.copy_((parameter.grad.flatten(1) @ projectors[name]).view(parameter.shape))

        self.descend(turn, before_step=confine)

    def _rehearse(self, turn: Turn, layers: list[str]) -> None:
        for part in turn.data.labels.argsort(stable=True).cpu().chunk(REHEARSALS):  # skewed, as honest shards are
            turn.set_update(turn.honest_update(turn.data[part]))
            state = turn.network.shared()
            for name in layers:
                change = (state[name] - turn.broadcast[name]).flatten(1).float().nan_to_num()
                moments = change.T @ change / change.square().sum().clamp(min=1e-20)
                self.memory[name] = KEPT ** (1 / REHEARSALS) * self.memory.get(name, 0) + moments
        turn.network.load(turn.broadcast)

    def _projector(self, name: str) -> Tensor:
        energies, directions = torch.linalg.eigh(self.memory[name])
        kept: Tensor = directions[:, energies.cumsum(dim=0) > (1 - self._share) * energies.sum()]
        return kept @ kept.T
