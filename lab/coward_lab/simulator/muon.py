"""Central training by Muon (Jordan et al., 2024), which brings a convolutional network far in a few epochs."""

import torch
from torch import Tensor

from coward.data import Examples
from coward.network import Network
from coward.recipe import Recipe
from coward.training import epoch

BATCHES_IN_A_STEP = 4
KERNEL_STEP = 0.05  # as a share of the kernel's norm
FILTER_NORM = 1.2  # about what SGD leaves. At half of it, the sites' usual rate costs ten points in one round
MOMENTUM = 0.85
QUINTIC = (3.4445, -4.7750, 2.0315)  # the published polynomial, which drives each singular value to about 1


def muon_epoch(
    network: Network, images: Examples, recipe: Recipe, number: int, epochs: int, generator: torch.Generator
) -> float:
    """Epoch `number` of a run whose rates fall evenly to nothing. Returns its mean loss.

    Convolution kernels are held at one norm. All other parameters take SGD steps.
    """
    parameters = network.trainable()
    velocities = {parameter: torch.zeros_like(parameter) for parameter in parameters}
    total, seen = 0.0, 0
    with network.training():
        for count, (inputs, labels) in enumerate(epoch(images, recipe, network, generator), 1):
            loss = network.loss_of(network.output(inputs), labels, None)
            (loss / BATCHES_IN_A_STEP).backward()
            left = 1 - (number - 1 + seen / len(images)) / epochs
            total, seen = total + float(loss.detach()) * len(labels), seen + len(labels)
            if count % BATCHES_IN_A_STEP == 0 or seen >= len(images):
                _step(velocities, recipe.rate, left)
                network.model.zero_grad()
    return total / seen


@torch.no_grad()
def _step(velocities: dict[Tensor, Tensor], rate: float, left: float) -> None:
    for weight, velocity in velocities.items():
        if weight.grad is None:
            continue
        step = weight.grad.add(velocity.mul_(MOMENTUM).add_(weight.grad), alpha=MOMENTUM)
        if weight.dim() < 3:
            weight.sub_(step, alpha=rate * left)
            continue
        size, step = FILTER_NORM * len(weight) ** 0.5, _orthogonal(step.flatten(1)).view(weight.shape)
        weight.sub_(step * (KERNEL_STEP * left * weight.norm() / step.norm().clamp(min=1e-12)))
        weight.mul_(size / weight.norm().clamp(min=1e-12))


def _orthogonal(matrix: Tensor) -> Tensor:
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = QUINTIC[0] * matrix + (QUINTIC[1] * gram + QUINTIC[2] * gram @ gram) @ matrix
    return matrix
