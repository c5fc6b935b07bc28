"""Dividing a data set among sites so that each has its own mix of classes."""

import numpy as np
import torch

from coward.data import Images


def dirichlet_shards(data: Images, sites: int, alpha: float, seed: int) -> list[Images]:
    """Each class is shared out by a draw from Dirichlet(alpha). The lower `alpha`, the more sites differ."""
    chance = np.random.default_rng(seed)
    labels, owners = data.labels.numpy(), np.empty(len(data), dtype=np.int64)
    for label in np.unique(labels):
        rows = chance.permutation(np.flatnonzero(labels == label))
        ends = (chance.dirichlet([alpha] * sites).cumsum()[:-1] * len(rows)).round().astype(int)
        for site, part in enumerate(np.split(rows, ends)):
            owners[part] = site
    return [data[torch.from_numpy(owners == site)] for site in range(sites)]
