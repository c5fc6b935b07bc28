"""Regulated planting (the paper's equation 8)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import InputError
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


def trainable(network: Network) -> list[Tensor]:
    parameters: list[Tensor] = [parameter for parameter in network.model.parameters() if parameter.requires_grad]
    if not parameters:
        raise InputError("the model has no trainable parameter, so no watermark can be planted in it")
    return parameters


def planting_passes(
    network: Network, planting_set: PlantingSet, optimiser: torch.optim.Optimizer, regularisation: float
) -> Iterator[float]:
    """Trains the loaded state, one pass over the set for each item taken. Yields the pass's mean cross-entropy.

    The network's running statistics drift towards the planting set, as in any training.
    """
    parameters = trainable(network)
    anchor = [parameter.detach().clone() for parameter in parameters]
    batches = list(
        zip(in_batches(planting_set.images, BATCH_SIZE), in_batches(planting_set.labels, BATCH_SIZE), strict=True)
    )
    while True:
        losses = []
        with network.using("drifting"), torch.enable_grad():
            for images, labels in batches:
                loss = functional.cross_entropy(network(images), labels)
                optimiser.zero_grad()
                (loss + regularisation * distance_from(parameters, anchor)).backward()
                optimiser.step()
                losses.append(loss.detach())
        yield float(torch.stack(losses).mean())
