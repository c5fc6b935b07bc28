"""What other sites' updates look like. Whitened by that, all that sites share becomes noise, and the rest stands out.

A site is never whitened by its own updates: an attacker who once slipped in would look more ordinary each round.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from coward.detection.sketches import BY_CLASS, LOGITS
from coward.states import State

MOST_UPDATES = 32
RIDGE, LOGITS_RIDGE = 0.002, 0.05  # times the mean eigenvalue
IDLE, ACTIVE = 0.01, 0.5  # times the mean moment of a layer's outputs


@dataclass(frozen=True)
class Entry:
    site: str
    sketch: State


@dataclass(frozen=True)
class Others:
    """For each of some sites: the sum of the other sites' sketches, and the roots of their moments."""

    total: Tensor
    columns: Tensor
    rows: Tensor | None = None
    """A layer whose outputs are the classes has none."""

    def whiten_inputs(self, sketches: Tensor) -> Tensor:
        """`sketches` has a stack for each site. A direction that no other site has taken keeps its length."""
        white: Tensor = torch.linalg.solve_triangular(self.columns.mT, sketches, upper=True, left=False)
        return white

    def whiten(self, sketches: Tensor) -> Tensor:
        """By a hidden layer's inputs, and then by its outputs."""
        white: Tensor = torch.linalg.solve_triangular(self.rows, self.whiten_inputs(sketches), upper=False)
        return white


class Reference:
    """For one layer. Each site's moments are computed once, and a site is whitened by the sum of the others'."""

    def __init__(self, layer: str, entries: Sequence[Entry], device: torch.device | str) -> None:
        self._layer = layer
        by_site: dict[str, list[Tensor]] = {}
        for entry in entries:
            if layer in entry.sketch and entry.sketch[layer].any():
                by_site.setdefault(entry.site, []).append(entry.sketch[layer].to(device).float())
        self._sites = list(by_site)
        self._own = [torch.stack(side) for side in zip(*map(self._moments, by_site.values()), strict=True)]

    def covers(self, site: str) -> bool:
        """Whether another site has moved this layer."""
        return any(other != site for other in self._sites)

    def others(self, sites: Sequence[str]) -> Others:
        """For `sites`, which it covers."""
        are_others = torch.tensor([[other != site for other in self._sites] for site in sites])
        # The sites that have no part in it share a factor.
        groups, places = are_others.unique(dim=0, return_inverse=True)
        total, columns, *rows = (torch.tensordot(groups.to(own), own, dims=1) for own in self._own)
        roots = (self._root(side) for side in (columns, *map(_with_idle_units, rows)))
        return Others(*(item[places, None] for item in (total, *roots)))

    def _moments(self, sketches: list[Tensor]) -> list[Tensor]:
        total, tall = torch.stack(sketches).sum(dim=0), torch.cat(sketches)
        if self._layer in BY_CLASS:
            return [total, tall.T @ tall]
        wide = torch.cat(sketches, dim=1)
        return [total, tall.T @ tall, wide @ wide.T]

    def _root(self, moments: Tensor) -> Tensor:
        own = moments.diagonal(dim1=1, dim2=2)
        ridge = (LOGITS_RIDGE if self._layer in LOGITS else RIDGE) * own.mean(dim=1, keepdim=True)
        own += ridge
        root: Tensor = torch.linalg.cholesky(moments) / ridge.sqrt()[..., None]
        return root


def _with_idle_units(rows: Tensor) -> Tensor:
    """A unit that no image has activated so far can become active at any site. That must not look like a backdoor."""
    own = rows.diagonal(dim1=1, dim2=2)
    mean = own.mean(dim=1, keepdim=True)
    return rows + torch.diag_embed(ACTIVE * mean * (own < IDLE * mean))


def spectrum(white: Tensor) -> Tensor:
    """The squares of each matrix's singular values, largest first."""
    gram = white @ white.mT if white.shape[-2] < white.shape[-1] else white.mT @ white
    squares: Tensor = torch.linalg.eigvalsh(gram).flip(-1)
    return squares.clamp(min=1e-20)
