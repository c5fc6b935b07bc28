"""`rflbat` (Wang et al., 2022): cluster the updates in two dimensions, and keep the least alike cluster."""

import math

import torch
from torch import Tensor

from coward.clusters import k_means
from coward.defences.rivals.peers import Comparison, PeerMethod, cosines, distances
from coward.states import State, StateView

FIRST_RADIUS, SECOND_RADIUS = 10, 4  # times the median summed distance
REFERENCE_SETS, MOST_CLUSTERS = 5, 9


class Rflbat(PeerMethod):
    signal = "remoteness"

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        updates = found["update"]
        centred = updates - updates.mean(dim=0)
        variances, axes = torch.linalg.eigh(centred @ centred.T)
        points = axes[:, -2:] * variances[-2:].clamp(min=0).sqrt()

        kept = torch.arange(len(sites))[_remoteness(points) < FIRST_RADIUS]
        labels = k_means(points[kept], self._gap_statistic(points[kept]))
        clusters = [kept[labels == label] for label in labels.unique()]
        kept = min(clusters, key=lambda members: float(cosines(updates[members]).mean(dim=1).quantile(0.5)))
        kept = kept[_remoteness(points[kept]) < SECOND_RADIUS]
        return Comparison(_remoteness(points), ~torch.isin(torch.arange(len(sites)), kept))

    def _gap_statistic(self, points: Tensor) -> int:
        """The number of clusters (Tibshirani et al., 2001)."""
        points = points - points.amin(dim=0)
        points = points / points.amax(dim=0).clamp(min=1e-12)
        references = self.keyed.uniform("gap", REFERENCE_SETS, *points.shape).double()
        last = -math.inf
        most = max(1, min(MOST_CLUSTERS, len(points) - 1))
        for count in range(1, most + 1):
            expected = torch.stack([_log_scatter(reference, count) for reference in references])
            gap = float(expected.mean() - _log_scatter(points, count))
            if last > gap - float(expected.std(correction=0)) * math.sqrt(1 + 1 / REFERENCE_SETS):
                return count - 1
            last = gap
        return most


def _remoteness(points: Tensor) -> Tensor:
    summed = distances(points).sum(dim=1)
    return summed / summed.quantile(0.5).clamp(min=1e-12)


def _log_scatter(points: Tensor, count: int) -> Tensor:
    labels = k_means(points, count)
    clusters = [points[labels == label] for label in labels.unique()]
    scatter = torch.cat([(cluster - cluster.mean(dim=0)).norm(dim=1) for cluster in clusters]).sum()
    logarithm: Tensor = scatter.clamp(min=1e-12).log()
    return logarithm
