"""What an attacker knows: for the whole run, and in one round."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from coward.data import Examples
from coward.network import Network
from coward.recipe import Recipe
from coward.states import State
from coward.training import train
from coward_lab.attacks.settings import AttackSettings
from coward_lab.triggers.base import Backdoor


@dataclass(frozen=True, kw_only=True)
class Stage:
    network: Network
    """The attackers' working copy of the model."""
    backdoor: Backdoor
    settings: AttackSettings = field(default_factory=AttackSettings)
    attackers: int = 1
    sites: int = 10
    """In a round."""
    server_step: float = 1.0
    watermark_label: int | None = None
    """Leaked, for the attacker who has guessed it."""
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One attacker's round. The network holds the broadcast as it begins, and the update when it ends."""

    network: Network
    broadcast: State
    data: Examples
    """What the attacker poisons."""
    shard: Examples
    """What it would train on if it were honest."""
    recipe: Recipe
    """The honest one, with this round's rate."""
    generator: torch.Generator | None
    slot: int = 0
    """Which of the attackers this is."""
    number: int = 0
    """Rounds since the attack began."""

    def vector(self, state: State) -> Tensor:
        return self.network.schema.vector(state)

    def update(self) -> Tensor:
        """The loaded parameters less the broadcast's, end to end."""
        return self.vector(self.network.shared()) - self.vector(self.broadcast)

    def set_update(self, update: Tensor) -> None:
        """Running statistics stay as they are."""
        schema, state = self.network.schema, self.network.shared()
        names = [name for name in schema.tensors if name in schema.parameters]
        for name, change in zip(names, update.split([state[name].numel() for name in names]), strict=True):
            state[name] = self.broadcast[name] + change.view_as(state[name])
        self.network.load(state)

    def add_noise(self, share: float, generator: torch.Generator | None) -> None:
        """Gaussian, in each parameter as a `share` of its own change."""
        state = self.network.shared()
        for name in sorted(self.network.schema.parameters):
            size = (state[name] - self.broadcast[name]).square().mean().sqrt()
            state[name] += share * size * torch.randn(state[name].shape, generator=generator)
        self.network.load(state)

    def honest_update(self, data: Examples | None = None) -> Tensor:
        """What the honest recipe gives, by default on the attacker's shard. The loaded state is kept."""
        kept = self.network.shared()
        self.network.load(self.broadcast)
        images = self.shard if data is None else data
        train(self.network, images, self.recipe, rate=self.recipe.rate, generator=self.generator)
        update = self.update()
        self.network.load(kept)
        return update
