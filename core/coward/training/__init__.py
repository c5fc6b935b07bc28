"""Local training by a recipe, and measuring the result."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from coward.data.examples import Batch, Examples, Inputs, each
from coward.io.progress import bar, track
from coward.network import Network, in_batches
from coward.network.retries import BatchLimit
from coward.recipe import BALANCED, Recipe
from coward.training.optimisers import make_optimiser
from coward.training.prior import with_own_prior

READ_AT_ONCE = 64


def train(
    network: Network,
    data: Examples,
    recipe: Recipe,
    *,
    rate: float,
    generator: torch.Generator | None = None,
    at_once: int = sys.maxsize,
) -> float:
    """Trains the loaded state with a fresh optimiser, and returns the last epoch's mean loss.

    A batch of more than `at_once` inputs is taken in parts, whose gradients add up. So is one that memory cannot hold.
    """
    parameters = network.trainable()
    optimiser = optimiser_for(network, recipe, rate)
    weights, limit = class_weights(recipe, data, network), BatchLimit(network.device, at_once)
    with network.training(), with_own_prior(network, recipe, data), bar("training", recipe.epochs) as reached:
        anchors = [parameter.detach().clone() for parameter in parameters] if recipe.proximal else []
        for done in range(recipe.epochs):
            total, seen = torch.zeros((), device=network.device), 0
            for inputs, labels in epoch(data, recipe, network, generator):
                total += limit.run(partial(_gather, network, inputs, labels, weights, optimiser), len(labels))
                for parameter, anchor in zip(parameters, anchors, strict=False):
                    if parameter.grad is not None:
                        parameter.grad.add_(parameter.detach() - anchor, alpha=recipe.proximal)
                optimiser.step()
                seen += len(labels)
                reached(done + seen / len(data))
    optimiser.zero_grad()
    return float(total) / seen


def _gather(
    network: Network,
    inputs: Inputs,
    labels: Tensor,
    weights: Tensor | None,
    optimiser: torch.optim.Optimizer,
    at_once: int,
) -> Tensor:
    """Leaves the batch's gradient for the next step, and returns its summed loss."""
    optimiser.zero_grad()
    total = torch.zeros((), device=network.device)
    for group in network.kind.parts(inputs, len(labels)):
        for rows in in_batches(group, at_once):
            part, targets = (
                (inputs, labels) if len(rows) == len(labels) else (each(inputs, itemgetter(rows)), labels[rows])
            )
            loss = network.loss_of(network.output(part), targets, weights)
            (loss * (len(rows) / len(labels))).backward()
            total += loss.detach() * len(rows)
    return total


def epoch(data: Examples, recipe: Recipe, network: Network, generator: torch.Generator | None) -> Iterator[Batch]:
    """One pass, shuffled and augmented."""
    batches = _batches(len(data), recipe.batch_size_for(len(data)), generator)
    yield from augmented(data, batches, recipe, network, generator)


def augmented(
    data: Examples, batches: Sequence[Tensor], recipe: Recipe, network: Network, generator: torch.Generator | None
) -> Iterator[Batch]:
    for inputs, labels in data.batches(batches, network.device):
        augmentation = recipe.augmentation if labels.dim() < 3 else "none"  # a mask would have to move with its image
        yield network.kind.augment(inputs, augmentation, generator), labels


def in_order(network: Network, data: Examples, at_once: int = sys.maxsize) -> Iterator[Batch]:
    size = network.kind.read_at_once if torch.is_tensor(data.inputs) else READ_AT_ONCE
    rows = torch.arange(len(data)).split(min(size, at_once))
    return track(data.batches(rows, network.device), "running the model", len(rows))


def logits_for(network: Network, data: Examples, alter: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """The loaded state's logits for each input, after `alter` if it is given."""
    return torch.cat(
        [network.logits(alter(inputs) if alter else inputs) for inputs, _ in in_order(network, data)]
    ).cpu()


def predict(network: Network, data: Examples, alter: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    return by_class(logits_for(network, data, alter)).argmax(dim=1)


def by_class(logits: Tensor) -> Tensor:
    """A lone logit speaks for the second of two classes."""
    logits = logits[:, None] if logits.dim() == 1 else logits
    return torch.cat([torch.zeros_like(logits), logits], dim=1) if logits.shape[1] == 1 else logits


def accuracy(network: Network, data: Examples) -> float:
    return float((predict(network, data) == data.labels.cpu()).double().mean())


def optimiser_for(network: Network, recipe: Recipe, rate: float) -> torch.optim.Optimizer:
    return make_optimiser(_groups(network, network.trainable(), recipe, rate), recipe, rate)


def _groups(network: Network, parameters: list[Any], recipe: Recipe, rate: float) -> list[dict[str, Any]]:
    if recipe.head_factor is None:
        return [{"params": parameters}]
    head = {network.model.get_parameter(name) for name in network.output_parameters()}
    return [
        {"params": [item for item in parameters if item not in head]},
        {"params": [item for item in parameters if item in head], "lr": recipe.head_factor * rate},
    ]


def class_weights(
    recipe: Recipe, data: Examples, network: Network, counts: Sequence[float] | None = None
) -> Tensor | None:
    """Scaled to a mean of 1 over the site's examples, so that they do not change the rate.

    Any `counts` stand in for those of the data, of which nothing is then read.
    """
    if recipe.class_weights is None or not torch.is_tensor(data.labels) or data.labels.is_floating_point():
        return None
    recipe.check_classes(count := max(2, network.num_classes))
    if counts is not None and len(counts) != count:
        return None
    found = data.labels.flatten().bincount(minlength=count) if counts is None else torch.tensor(counts) + 1
    shares = found.to(network.device) / found.sum()
    weights = (
        1 / shares.clamp(min=1e-9) if recipe.class_weights == BALANCED else shares.new_tensor(recipe.class_weights)
    )
    return weights / (weights @ shares).clamp(min=1e-9)


def _batches(count: int, size: int, generator: torch.Generator | None) -> list[Tensor]:
    """A last batch of two or three images would take a wild step, which can wipe the watermark as a backdoor does."""
    batches = in_batches(torch.randperm(count, generator=generator), size)
    return [batch.repeat(2) if len(batch) == 1 else batch for batch in batches]  # batch norm needs two values
