"""Local training by a recipe, and measuring the result."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from coward.data.images import Images
from coward.network import Network, in_batches
from coward.recipe import Recipe

Batch = tuple[Tensor, Tensor]


def train(
    network: Network, data: Images, recipe: Recipe, *, rate: float, generator: torch.Generator | None = None
) -> float:
    """Trains the loaded state with a fresh optimiser, and returns the last epoch's mean loss."""
    optimiser = make_optimiser(network.model.parameters(), recipe, rate)
    with network.training():
        for _ in range(recipe.epochs):
            total, seen = torch.zeros((), device=network.device), 0
            for images, labels in epoch(data, recipe, network.device, generator):
                loss = functional.cross_entropy(network(images), labels)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += loss.detach() * len(labels)
                seen += len(labels)
    return float(total) / seen


def epoch(data: Images, recipe: Recipe, device: torch.device, generator: torch.Generator | None) -> Iterator[Batch]:
    """One pass, shuffled and augmented."""
    for indices in _batches(len(data), recipe.batch_size, generator):
        images, labels = data.batch(indices, device)
        yield augment(images, recipe.augmentation, generator), labels


def logits_for(network: Network, data: Images, alter: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """The loaded state's logits for each image, after `alter` if it is given."""
    batches = (data.batch(indices, network.device)[0] for indices in torch.arange(len(data)).split(256))
    return torch.cat([network.logits(alter(images) if alter else images) for images in batches]).cpu()


def predict(network: Network, data: Images, alter: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    return logits_for(network, data, alter).argmax(dim=1)


def accuracy(network: Network, data: Images) -> float:
    return float((predict(network, data) == data.labels.cpu()).double().mean())


def augment(images: Tensor, augmentation: str, generator: torch.Generator | None = None) -> Tensor:
    """A random crop after padding by an eighth of each side, a mirror image half the time, both, or neither."""
    count, _, height, width = images.shape
    if "crop" in augmentation:
        down, across = height // 8, width // 8
        windows = functional.pad(images, (across, across, down, down)).unfold(2, height, 1).unfold(3, width, 1)
        top, left = (torch.randint(2 * margin + 1, (count,), generator=generator) for margin in (down, across))
        images = windows[torch.arange(count), :, top, left]
    if "flip" in augmentation:
        mirrored = torch.rand(count, 1, 1, 1, generator=generator).to(images.device) < 0.5
        images = torch.where(mirrored, images.flip(-1), images)
    return images


def _batches(count: int, size: int, generator: torch.Generator | None) -> list[Tensor]:
    """A last batch of two or three images would take a wild step, which can wipe the watermark as a backdoor does."""
    batches = in_batches(torch.randperm(count, generator=generator), size)
    return [batch.repeat(2) if len(batch) == 1 else batch for batch in batches]  # batch norm needs two values


def make_optimiser(parameters: Iterable[Tensor], recipe: Recipe, rate: float) -> torch.optim.Optimizer:
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(parameters, lr=rate, momentum=recipe.momentum, weight_decay=recipe.weight_decay)
    adam = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return adam(parameters, lr=rate, weight_decay=recipe.weight_decay)
