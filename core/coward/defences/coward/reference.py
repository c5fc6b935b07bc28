"""The other sites' recent updates. Whitened by those, what all sites share shrinks, and the rest stands out.

A site is never whitened by its own updates: an attacker who once slipped in would look more ordinary each round.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from coward.defences.coward.config import Config
from coward.defences.coward.sketches import Summed
from coward.states import State, StateView

MOST_UPDATES = 32
SITES_AT_ONCE = 32


@dataclass(frozen=True)
class Entry:
    site: str
    sketch: State


class Reference:
    """For one layer: each site's recent sketches. Their moments are computed once, and only if they are needed."""

    def __init__(self, key: str, entries: Sequence[Entry], device: torch.device) -> None:
        by_site: dict[str, list[Tensor]] = {}
        for entry in entries:
            if key in entry.sketch and entry.sketch[key].any():
                by_site.setdefault(entry.site, []).append(entry.sketch[key])
        self.sites = list(by_site)
        self.sketches = [torch.stack(own).to(device).float() for own in by_site.values()]

    @cached_property
    def input_moments(self) -> Tensor:
        return torch.stack([(tall := own.flatten(0, 1)).T @ tall for own in self.sketches])

    @cached_property
    def output_moments(self) -> Tensor:
        return torch.stack([(wide := own.transpose(0, 1).flatten(1)) @ wide.T for own in self.sketches])


@dataclass(frozen=True)
class Layer:
    """One layer of some sites' sums, beside the other sites' updates. Each tensor has a first axis for those sites."""

    key: str
    sites: list[str]
    sums: Tensor
    """The long sum and then the short one."""
    counts: Tensor
    """Of the updates in the long sum."""
    influence: Tensor | None
    """For a hidden layer, a matrix that turns its sketch into one with a row for each class."""
    reference: Reference
    others: Tensor
    """1 for each of the reference's sites that the site is compared with, and 0 for the rest."""
    ridge: float

    def of_others(self, by_site: Tensor) -> Tensor:
        """For each site, the sum of the others' entries in `by_site`, which follows the reference's sites."""
        sums: Tensor = torch.tensordot(self.others, by_site, dims=1)
        return sums

    @cached_property
    def white(self) -> Tensor:
        """The `sums`, whitened on the side of the layer's inputs."""
        root = self._root(self.reference.input_moments)
        white: Tensor = torch.linalg.solve_triangular(root.mT, self.sums.flatten(1, 2), upper=True, left=False)
        return white.view_as(self.sums)

    def whiten_outputs(self, sketches: Tensor) -> Tensor:
        white: Tensor = torch.linalg.solve_triangular(self._root(self.reference.output_moments), sketches, upper=False)
        return white

    def _root(self, moments: Tensor) -> Tensor:
        """Scaled so that a direction which no other site has taken keeps its length."""
        groups, places = self.others.unique(dim=0, return_inverse=True)  # in a crowd, most sites share one
        summed = torch.tensordot(groups, moments, dims=1)
        diagonal = summed.diagonal(dim1=1, dim2=2)
        ridge = self.ridge * diagonal.mean(dim=1, keepdim=True)
        diagonal += ridge
        root: Tensor = torch.linalg.cholesky(summed) / ridge.sqrt()[..., None]
        return root[places]


def layers(
    sums: Mapping[str, Summed],
    entries: Sequence[Entry],
    apart: Mapping[str, Collection[str]],
    influences: StateView,
    config: Config,
    device: torch.device,
) -> Iterator[Layer]:
    """Each layer, for the sites that have others to be compared with. `apart` has those that a site is not."""
    for key in next(iter(sums.values()), Summed()).long:
        reference = Reference(key, entries, device)
        others = {site: [other not in apart[site] for other in reference.sites] for site in sums}
        covered = [site for site in sums if any(others[site])]
        for start in range(0, len(covered), SITES_AT_ONCE):
            sites = covered[start : start + SITES_AT_ONCE]
            own = torch.stack([torch.stack([sums[site].long[key], sums[site].short[key]]) for site in sites])
            own = own.to(device).float()
            counts = own.new_tensor([sums[site].count for site in sites])
            chosen = own.new_tensor([others[site] for site in sites])
            yield Layer(key, sites, own, counts, influences.get(key), reference, chosen, config.ridge)
