"""Regulated planting (the paper's equation 8)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from coward.network import Network, in_batches
from coward.watermark.planting_set import PlantingSet

BATCH_SIZE = 64


def distance_from(parameters: Sequence[Tensor], anchor: Sequence[Tensor]) -> Tensor:
    """The regulariser: one unsquared norm over all parameters.

    At the anchor, where planting starts, `vector_norm` has gradient 0. A hand-written square root has NaN.
    """
    norms = [torch.linalg.vector_norm(now - then) for now, then in zip(parameters, anchor, strict=True)]
    distance: Tensor = torch.linalg.vector_norm(torch.stack(norms))
    return distance


def planting_optimiser(network: Network, rate: float) -> torch.optim.SGD:
    return torch.optim.SGD(network.trainable(), lr=rate, momentum=0.9, weight_decay=5e-4)


@torch.no_grad()
def pull_towards(anchor: list[Tensor], parameters: list[Tensor], strength: float) -> list[Tensor]:
    """The gradient of `strength * distance_from(parameters, anchor)`, in a few operations over whole lists."""
    pulls = list(torch._foreach_sub(parameters, anchor))
    distance = torch.nn.utils.get_total_norm(pulls)
    torch._foreach_mul_(pulls, torch.where(distance > 0, strength / distance, 0.0))
    return pulls


def planting_passes(
    network: Network, planting_set: PlantingSet, optimiser: torch.optim.Optimizer, regularisation: float
) -> Iterator[float]:
    """Trains the loaded state, one pass over the set for each item taken. Yields the pass's mean cross-entropy.

    The network's running statistics drift towards the planting set, as in any training.
    """
    parameters = network.trainable()
    anchor = [parameter.detach().clone() for parameter in parameters]
    batches = list(
        zip(in_batches(planting_set.images, BATCH_SIZE), in_batches(planting_set.labels, BATCH_SIZE), strict=True)
    )
    while True:
        losses = []
        for images, labels in batches:
            loss, gradients = network.gradients(images, labels, parameters, "drifting")
            steps = pull_towards(anchor, parameters, regularisation)
            torch._foreach_add_(steps, gradients)
            for parameter, step in zip(parameters, steps, strict=True):
                parameter.grad = step
            optimiser.step()
            losses.append(loss)
        optimiser.zero_grad()
        yield float(torch.stack(losses).mean())
