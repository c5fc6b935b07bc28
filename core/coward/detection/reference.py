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


class Reference:
    """For one layer. Each site's moments are computed once, and a site is whitened by the sum of the others'."""

    def __init__(self, layer: str, entries: Sequence[Entry], device: torch.device | str) -> None:
        self._layer = layer
        by_site: dict[str, list[Tensor]] = {}
        for entry in entries:
            if layer in entry.sketch and entry.sketch[layer].any():
                by_site.setdefault(entry.site, []).append(entry.sketch[layer].to(device).float())
        self._sites, self._sketches = list(by_site), list(by_site.values())
        self._own = [torch.stack(side) for side in zip(*map(self._moments, by_site.values()), strict=True)]

    def covers(self, site: str) -> bool:
        """Whether another site has moved this layer."""
        return any(other != site for other in self._sites)

    def others(self, sites: Sequence[str]) -> Tensor:
        """For each of `sites`, a stack of one sketch: the sum of the other sites'."""
        totals = torch.stack([torch.stack(sketches).sum(dim=0) for sketches in self._sketches])
        return torch.einsum("so,oij->sij", self._are_others(sites).to(totals), totals)[:, None]

    def whiten(self, sites: Sequence[str], sketches: Tensor) -> tuple[Tensor, Tensor]:
        """By the layer's inputs, and then by its outputs too, unless those are the classes.

        A direction that no other site has taken keeps its length.
        `sketches` has a stack of them for each of `sites`, which it covers.
        """
        # The sites that have no part in it share a factor.
        others, places = self._are_others(sites).unique(dim=0, return_inverse=True)
        columns, *rows = (torch.tensordot(others.to(own), own, dims=1) for own in self._own)
        columns, *rows = (self._root(side)[places, None] for side in (columns, *map(_with_idle_units, rows)))
        by_inputs = torch.linalg.solve_triangular(columns.mT, sketches, upper=True, left=False)
        return by_inputs, torch.linalg.solve_triangular(rows[0], by_inputs, upper=False) if rows else by_inputs

    def _are_others(self, sites: Sequence[str]) -> Tensor:
        return torch.tensor([[other != site for other in self._sites] for site in sites])

    def _moments(self, sketches: list[Tensor]) -> list[Tensor]:
        tall = torch.cat(sketches)
        if self._layer in BY_CLASS:
            return [tall.T @ tall]
        wide = torch.cat(sketches, dim=1)
        return [tall.T @ tall, wide @ wide.T]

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
