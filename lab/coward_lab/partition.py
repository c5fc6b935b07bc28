"""Dividing a data set among sites so that each has its own mix of classes, and perhaps its own kind of image."""

import numpy as np
import torch
from torch import Tensor

from coward.data import Examples

FEWEST = 2
LEAST_CONTRAST = 0.4
SIZE_RATIO = 3


def dirichlet_shards(data: Examples, sites: int, alpha: float, seed: int) -> list[Examples]:
    """Each class is shared out by a draw from Dirichlet(alpha). The lower `alpha`, the more sites differ."""
    chance = np.random.default_rng(seed)
    labels, owners = data.labels.numpy(), np.empty(len(data), dtype=np.int64)
    for label in np.unique(labels):
        rows = chance.permutation(np.flatnonzero(labels == label))
        ends = (chance.dirichlet([alpha] * sites).cumsum()[:-1] * len(rows)).round().astype(int)
        for site, part in enumerate(np.split(rows, ends)):
            owners[part] = site
    for site in np.flatnonzero(np.bincount(owners, minlength=sites) == 0).tolist():
        owners[np.flatnonzero(owners == np.bincount(owners).argmax())[:FEWEST]] = site
    return [data[torch.from_numpy(owners == site)] for site in range(sites)]


def of_unlike_size_and_contrast(shards: list[Examples], seed: int) -> list[Examples]:
    """The largest becomes ten times the smallest, and the faintest has `LEAST_CONTRAST`."""
    chance = np.random.default_rng(seed)
    sizes = chance.permutation(np.geomspace(0.1, 1, len(shards)))
    contrasts = chance.permutation(np.linspace(LEAST_CONTRAST, 1, len(shards)))
    most = min(len(shard) / size for shard, size in zip(shards, sizes, strict=True))
    parts = [shard.sample(max(FEWEST, round(most * size)), seed) for shard, size in zip(shards, sizes, strict=True)]
    return [Examples(_faded(part.batch()[0], level), part.labels) for part, level in zip(parts, contrasts, strict=True)]


def consortium_shards(data: Examples, sites: int, alpha: float, seed: int) -> list[Examples]:
    """The largest is `SIZE_RATIO` times the smallest, roughly, and each leans to a class mix from Dirichlet(alpha)."""
    chance, labels = np.random.default_rng(seed), data.labels.numpy()
    sizes = chance.permutation(np.geomspace(1, SIZE_RATIO, sites))
    classes = np.unique(labels)
    wanted = sizes[:, None] * chance.dirichlet([alpha] * len(classes), sites)
    owners = np.empty(len(data), dtype=np.int64)
    for label, shares in zip(classes, wanted.T, strict=True):
        owners[labels == label] = chance.choice(sites, (labels == label).sum(), p=shares / shares.sum())
    return [data[torch.from_numpy(owners == site)] for site in range(sites)]


def _faded(images: Tensor, contrast: float) -> Tensor:
    return images.mean(dim=(1, 2, 3), keepdim=True).lerp(images, float(contrast))
