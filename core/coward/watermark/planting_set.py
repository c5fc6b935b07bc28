"""The planting set: the base mapping (the paper's equation 3) and the watermark mapping (equation 6) together."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from coward.errors import InputError
from coward.keyed import Keyed
from coward.network import Network, require_images
from coward.states import digest

KINDS = 10


@dataclass(frozen=True)
class PlantingSet:
    """Images with the labels to plant. `marked` says which of them carry a trigger."""

    images: Tensor
    labels: Tensor
    marked: Tensor

    def arranged(self, keyed: Keyed, device: torch.device) -> "PlantingSet":
        """Shuffled once, so that every batch mixes both mappings, and resident on `device`."""
        order = keyed.permutation("order", len(self.labels))
        return PlantingSet(*(tensor[order].to(device) for tensor in (self.images, self.labels, self.marked)))

    def first(self, count: int) -> "PlantingSet":
        return PlantingSet(self.images[:count], self.labels[:count], self.marked[:count])

    def watermark(self) -> "PlantingSet":
        """The triggered images alone."""
        return PlantingSet(self.images[self.marked], self.labels[self.marked], self.marked[self.marked])

    def retention(self, logits: Tensor) -> float:
        """The share of watermark images that get the watermark's label, from the logits of the whole set.

        NaN if the logits overflow: `argmax` would still name a class.
        """
        if not logits.isfinite().all():
            return math.nan
        return float((logits.argmax(dim=1) == self.labels)[self.marked].double().mean())


def fingerprint(keyed: Keyed, planting_set: PlantingSet, own_images: Tensor | None) -> str:
    """Names what a planting set was made from, and gives away none of it.

    Generated pixels are left out: their last bits vary between processors.
    """
    source = "generated" if own_images is None else digest({"images": torch.as_tensor(own_images)})
    size = tuple(planting_set.images.shape)
    return keyed.tag(f"fingerprint {size} {digest({'marks': planting_set.labels[planting_set.marked]})} {source}").hex()


def base_images(
    keyed: Keyed, network: Network, images: Tensor | None, labels: Tensor | None, *, count: int
) -> tuple[Tensor, Tensor]:
    """Up to `count` out-of-distribution images, the user's or generated ones, and the kind of each."""
    if images is None and labels is not None:
        raise InputError("planting_labels needs planting_images")
    if images is None:
        return network.kind.keyed_samples(keyed, count, min(KINDS, network.num_classes))
    require_images(network, "planting_images")
    return _own_images(keyed, images, labels, count=count, shape=network.input_shape, kinds=network.num_classes)


def _own_images(
    keyed: Keyed, images: Tensor, labels: Tensor | None, *, count: int, shape: tuple[int, ...], kinds: int
) -> tuple[Tensor, Tensor]:
    """Without labels, similar images share a kind."""
    images = torch.as_tensor(images).cpu()
    images = images / 255 if images.dtype == torch.uint8 else images.float()
    if images.shape[1:] != shape or len(images) < 10:
        raise InputError(f"planting_images must be 10 or more images of shape {shape}, not {tuple(images.shape)}")
    if not ((images >= 0) & (images <= 1)).all():
        raise InputError("planting_images must be uint8, or float in [0, 1]")
    chosen = keyed.permutation("own images", len(images))[:count]
    if labels is None:
        return images[chosen], _cluster(images[chosen], min(KINDS, kinds))
    labels = torch.as_tensor(labels).cpu()
    if labels.shape != (len(images),) or labels.is_floating_point() or labels.min() < 0:
        raise InputError(f"planting_labels must be {len(images)} class numbers, one for each planting image")
    return images[chosen], labels[chosen].long() % kinds


def _cluster(images: Tensor, kinds: int) -> Tensor:
    from coward.clusters import k_means

    return k_means(functional.adaptive_avg_pool2d(images, 8).flatten(1), kinds).long()
