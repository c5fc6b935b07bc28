"""DP-SGD (Abadi et al., 2016): batches drawn at random, each example's gradient clipped, and noise on their sum."""

import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from coward.data import Examples
from coward.errors import InputError
from coward.network import Network
from coward.privacy.budget import Budget, Spending
from coward.privacy.noise import Uniform, normal, secret_uniform
from coward.recipe import Recipe
from coward.training import augmented, optimiser_for
from coward.training.prior import class_counts

COUNTS_SHARE = 0.05  # of the budget
CLIP = 10.0
DRIFT = 0.02
"""The most noise in a whole run's mean gradient. Under a small budget the clipping is tightened to keep to this."""
GRADIENT_BYTES = 1 << 28


def noisy_counts(data: Examples, classes: int, noise: float, uniform: Uniform = secret_uniform) -> list[float]:
    """Of each class, or of all examples together with no `classes`. They stand in for the true ones everywhere."""
    counts = torch.tensor(class_counts(data, classes) if classes else [len(data)], dtype=torch.float64)
    counts += noise * normal(uniform, counts.shape)
    kept = counts.clamp(min=0) + 1e-3
    return (kept * counts.sum().clamp(min=1) / kept.sum()).tolist()


def plan_round(
    budget: Budget, history: Sequence[Spending], recipe: Recipe, examples: int, rounds_left: int
) -> Spending | None:
    """The recipe's batches and epochs, on an even share of what is left."""
    batches = math.ceil(examples / recipe.batch_size_for(examples))
    return budget.plan(history, 1 / max(1, rounds_left), 1 / batches, recipe.epochs * batches)


def train_privately(
    network: Network,
    data: Examples,
    recipe: Recipe,
    spending: Spending,
    *,
    examples: int,
    rounds: int,
    weights: Tensor | None = None,
    uniform: Uniform = secret_uniform,
    at_once: int = sys.maxsize,
) -> float:
    """Takes exactly the steps of `spending`, and returns their mean loss, which is not private.

    `examples` is the noisy count, and the classes' `weights` must come from the noisy counts too.
    """
    parameters, batch = network.trainable(), max(1.0, spending.rate * examples)
    clip = min(CLIP, DRIFT * batch * math.sqrt(rounds * spending.steps) / spending.noise)
    optimiser = _Optimiser(optimiser_for(network, recipe, recipe.rate), spending.noise, clip, batch, uniform)
    at_once = min(at_once, max(1, GRADIENT_BYTES // sum(item.nbytes for item in parameters)))
    draws = [(uniform(len(data)) < spending.rate).nonzero()[:, 0] for _ in range(spending.steps)]
    total = 0.0
    with _by_example(network), network.training():
        for drawn in draws:
            for inputs, labels in augmented(data, drawn.split(at_once) if len(drawn) else [], recipe, network, None):
                (loss := network.loss_of(network.output(inputs), labels, weights)).backward()
                total += float(loss.detach()) * len(labels)
                optimiser.gather(len(labels))
            optimiser.finish(recipe.proximal or 0)
    return total / max(1, sum(map(len, draws)))


def check_private(network: Network, data: Examples) -> None:
    """Raises `InputError` unless Opacus finds each example's own gradient, whatever else is in its batch.

    It leaves the network in float32, so call it before any features are kept.
    """
    fix = "the operator can choose tune=head or lora, or a model with group norm or layer norm"
    norms = [layer for layer in network.model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
    if network.mixes_batches or any(item.requires_grad for layer in norms for item in layer.parameters()):
        raise InputError(f"--epsilon cannot train batch norm, which mixes the examples of a batch; {fix}")
    parameters, trial = network.trainable(), data[torch.arange(3) % len(data)]

    def first_gradient(rows: slice) -> Tensor:
        inputs, labels = trial.batch(rows, network.device)
        network.loss_of(network.output(inputs), labels).backward()
        found: list[Any] = [getattr(item, "grad_sample", None) for item in parameters]
        if any(
            (item is None) != (own.grad is None) or (item is not None and len(item) != len(labels))
            for item, own in zip(found, parameters, strict=True)
        ):
            raise ValueError("a layer does not take one row for each example")
        for parameter in parameters:
            parameter.grad = parameter.grad_sample = None  # type: ignore[attr-defined]
        return torch.cat([item[0].flatten().float() for item in found if item is not None])

    try:
        with _by_example(network):
            for layer in network.model.modules():  # Opacus follows only those in training, and dropout must stay off
                layer.training = any(item.requires_grad for item in layer.parameters(recurse=False))
            beside, alone = first_gradient(slice(3)), first_gradient(slice(1))
        if (beside - alone).norm() > 0.1 * alone.norm():
            raise ValueError("an example's gradient depends on the others in its batch")
    except (NotImplementedError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"Opacus cannot take this model ({str(error).strip('[]').splitlines()[0][:160]}); {fix}"
        ) from None
    finally:
        network.model.eval().zero_grad()


class _Optimiser(DPOptimizer):  # type: ignore[misc]
    def __init__(self, inner: torch.optim.Optimizer, noise: float, clip: float, batch: float, uniform: Uniform) -> None:
        super().__init__(inner, noise_multiplier=noise, max_grad_norm=clip, expected_batch_size=batch)
        self._uniform, self._anchors = uniform, [item.detach().clone() for item in self.params]

    def gather(self, count: int) -> None:
        """Clips and adds up a part of a batch. A gradient that overflows is dropped, or it would betray its example."""
        for item in self.params:
            found = item.new_zeros(count, *item.shape) if item.grad_sample is None else item.grad_sample
            item.grad_sample = found.float().nan_to_num(0, 0, 0)
        self.clip_and_accumulate()
        for item in self.params:
            item.grad = item.grad_sample = None

    def finish(self, proximal: float) -> None:
        """Takes the step, even for a batch into which nothing was drawn."""
        for item in self.params:
            noise = self.noise_multiplier * self.max_grad_norm * normal(self._uniform, item.shape).to(item.device)
            item.grad = (noise if item.summed_grad is None else noise + item.summed_grad).to(
                item.dtype
            ) / self.expected_batch_size
            item.summed_grad = None
        for item, anchor in zip(self.params, self._anchors, strict=True):
            item.grad.add_(item.detach() - anchor, alpha=proximal)
        self.original_optimizer.step()
        self.original_optimizer.zero_grad()


@contextmanager
def _by_example(network: Network) -> Iterator[None]:
    """A backward pass leaves each example's gradient. Buffers end as they began, as no noise would cover them."""
    network.keep_to_float32()
    buffers = [(buffer, buffer.clone()) for buffer in network.model.buffers()]
    hooked = GradSampleModule(network.model)
    try:
        with warnings.catch_warnings(action="ignore"):  # of hooks on a layer whose input needs no gradient
            yield
    finally:
        hooked.to_standard_module()
        for buffer, before in buffers:
            buffer.copy_(before)
