"""The optimisers that a recipe can name."""

from collections.abc import Iterable
from typing import Any

import torch

from coward.recipe import Recipe

SECOND_MOMENT = 0.999


class AdaLayer(torch.optim.Optimizer):
    """AdamW with one second moment for each tensor (Zhao et al., 2024), so that one rate suits most models.

    Adam rescales each weight's step, which flattens the one strong line that a backdoor draws through a layer's update.
    This keeps the gradient's shape, so the defence sees as much as under SGD.
    """

    def __init__(self, parameters: Iterable[Any], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": min(momentum, 0.99), "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (item for item in group["params"] if item.grad is not None):
                state, kept = self.state[weight], group["momentum"]
                if not state:
                    state.update(steps=0, mean=torch.zeros_like(weight), square=weight.new_zeros(()))
                state["steps"] += 1
                state["mean"].lerp_(weight.grad, 1 - kept)
                state["square"].lerp_(weight.grad.square().mean(), 1 - SECOND_MOMENT)
                size = (state["square"] / (1 - SECOND_MOMENT ** state["steps"])).sqrt() + 1e-8
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.addcdiv_(state["mean"], size, value=-group["lr"] / (1 - kept ** state["steps"]))


def make_optimiser(parameters: Iterable[Any], recipe: Recipe, rate: float) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(parameters, lr=rate, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    if recipe.optimiser == "adalayer":
        return AdaLayer(parameters, rate, recipe.momentum, recipe.weight_decay)
    adam = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return adam(parameters, lr=rate, weight_decay=recipe.weight_decay)
