"""What other sites' updates look like. Whitened by that, all that sites share becomes noise, and the rest stands out.

A site is never whitened by its own updates: an attacker who once slipped in would look more ordinary each round.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from coward.detection.sketches import ANSWERS, HEAD
from coward.states import State

MOST_UPDATES = 32
RIDGE, ANSWERS_RIDGE = 0.002, 0.05  # times the mean eigenvalue
IDLE, ACTIVE = 0.01, 0.5  # times the mean moment of a layer's outputs


@dataclass(frozen=True)
class Entry:
    site: str
    sketch: State


class Reference:
    """For one layer. Its moments are summed once, and factorised once for all the sites that have no part in them."""

    def __init__(self, layer: str, entries: Sequence[Entry]) -> None:
        self._layer = layer
        by_site: dict[str, list[Tensor]] = {}
        for entry in entries:
            if layer in entry.sketch and entry.sketch[layer].any():
                by_site.setdefault(entry.site, []).append(entry.sketch[layer].float())
        self._by_site = by_site
        self._total = self._moments([sketch for sketches in by_site.values() for sketch in sketches]) if by_site else []
        self._shared: list[Tensor] | None = None

    def whiten(self, site: str, sketches: Tensor) -> Tensor | None:
        """`sketches` of `site`, stacked. None if no other site has moved this layer. Class rows are not mixed."""
        if not self._by_site.keys() - {site}:
            return None
        if site in self._by_site:
            own = self._moments(self._by_site[site])
            columns, *rows = self._roots([total - part for total, part in zip(self._total, own, strict=True)])
        else:
            columns, *rows = self._shared = self._shared or self._roots(self._total)
        white = torch.linalg.solve_triangular(rows[0], sketches, upper=False) if rows else sketches
        whitened: Tensor = torch.linalg.solve_triangular(columns.mT, white, upper=True, left=False)
        return whitened

    def _moments(self, sketches: list[Tensor]) -> list[Tensor]:
        tall = torch.cat(sketches)
        if self._layer in (HEAD, ANSWERS):
            return [tall.T @ tall]
        wide = torch.cat(sketches, dim=1)
        return [tall.T @ tall, wide @ wide.T]

    def _roots(self, moments: list[Tensor]) -> list[Tensor]:
        columns, *rows = moments
        ridge = ANSWERS_RIDGE if self._layer == ANSWERS else RIDGE
        return [
            torch.linalg.cholesky(side + ridge * side.diagonal().mean() * torch.eye(len(side)))
            for side in (columns, *map(_with_idle_units, rows))
        ]


def _with_idle_units(rows: Tensor) -> Tensor:
    """A unit that no image has activated so far can become active at any site. That must not look like a backdoor."""
    own = rows.diagonal()
    return rows + torch.diag(ACTIVE * own.mean() * (own < IDLE * own.mean()))


def spectrum(white: Tensor) -> Tensor:
    """The squares of each matrix's singular values, largest first."""
    gram = white @ white.mT if white.shape[-2] < white.shape[-1] else white.mT @ white
    squares: Tensor = torch.linalg.eigvalsh(gram).flip(-1)
    return squares.clamp(min=1e-20)
