"""`vanilla`: ordinary training, with part of each batch triggered and relabelled. The update is not scaled."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from coward.data import Images
from coward.network import Network
from coward.recipe import Recipe
from coward.training import Batch, train


@dataclass(frozen=True, kw_only=True)
class Vanilla:
    trigger: Callable[[Tensor], Tensor]
    target: int = 0
    poisoned_share: float = 0.3
    epochs: int = 6

    def train(self, network: Network, data: Images, recipe: Recipe, generator: torch.Generator | None) -> float:
        longer = replace(recipe, epochs=self.epochs)
        return train(network, data, longer, rate=recipe.rate, generator=generator, alter=self._poison)

    def _poison(self, images: Tensor, labels: Tensor) -> Batch:
        count = round(self.poisoned_share * len(labels))
        relabelled = torch.cat([torch.full_like(labels[:count], self.target), labels[count:]])
        return torch.cat([self.trigger(images[:count]), images[count:]]), relabelled
