"""Clustering, repeatably."""

import warnings

import torch
from sklearn.cluster import HDBSCAN, KMeans
from torch import Tensor

NOISE = -1


def by_density(distances: Tensor, smallest: int) -> Tensor:
    """HDBSCAN's label for each row of a distance matrix. One cluster is allowed."""
    matrix = ((distances + distances.T) / 2).clamp(min=0).fill_diagonal_(0).numpy()
    search = HDBSCAN(smallest, min_samples=1, metric="precomputed", allow_single_cluster=True, copy=True)
    return torch.from_numpy(search.fit_predict(matrix))


def k_means(points: Tensor, count: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # equal points give fewer clusters, which is the right answer
        return torch.from_numpy(KMeans(count, n_init=3, random_state=0).fit_predict(points.numpy()))
