"""Contribution: whether a site's summed updates keep teaching one new feature, for one class.

An unusual scanner is new to the model too, but it moves every class. So a class counts by its share of what is new.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises
HIDDEN = 2.0  # the weight of hidden layers, whose shares the tracing blurs
GAP, GAP_ALONE = 0.15, 0.7  # its weight beside the classes' evidence, and where there is none
RISE = 0.5  # at 1, the noise of the short sum names honest sites
AGREEMENT = 0.7  # how far it can lower a class's evidence
USUAL_NOVELTY, LEAST_NOVELTY = 0.04, 0.01
LEAST_CREDENCE = 0.7  # a site can shape its update to agree, to seem old, or to seem undone


class View(NamedTuple):
    """Of one site. Each tensor has a row for its long sum and one for its short, and a column for each class."""

    shares: Tensor
    """Of what is new."""
    agreement: Tensor
    """From -1 to 1: whether the class is taught what the other sites teach for it, or for other classes."""
    novelty: Tensor
    """The length of what is new, for each update in the sum."""
    undone: Tensor
    """From 0 to 1: how squarely the other sites pull the class back."""


def views(sums: Tensor, white: Tensor, counts: Tensor) -> list[View]:
    """For each site, from its long sum, its short sum and the other sites' sum, each with a row for each class.

    `white` has the same, whitened. `counts` has the number of updates in the first two.
    """
    own, others = white.split([2, 1], dim=1)
    lengths = own.norm(dim=-1)
    likeness = functional.normalize(own @ functional.normalize(others, dim=-1).mT, dim=-1)
    found = View(
        shares=functional.normalize(lengths, dim=-1),
        agreement=likeness.diagonal(dim1=-2, dim2=-1),
        novelty=lengths / counts.to(lengths)[..., None],
        undone=functional.cosine_similarity(sums[:, :2], -sums[:, 2:], dim=-1).relu(),
    )
    return [View(*site) for site in torch.stack(found, dim=1).cpu()]


def log_gap(squares: Tensor) -> float:
    """Between a hidden layer's two largest singular values. A scanner brings many new features, and a trigger one."""
    return min(1.0, float((squares[0] / squares[1]).log() / 2))


@dataclass
class Evidence:
    """What one site's sums show. `outputs` begins with the head, and `hidden` is in the model's order."""

    outputs: list[View] = field(default_factory=list)
    hidden: list[View] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)

    @property
    def has_classes(self) -> bool:
        return bool(self.outputs) and self.outputs[0].shares.shape[-1] >= FEWEST_CLASSES

    def log_score(self) -> tuple[float, int | None]:
        """With the class that it points to."""
        if not self.has_classes:
            return GAP_ALONE * fmean(self.gaps or [0.0]), None
        scores = self.by_class()
        return float(scores.max()), int(scores.argmax())

    def by_class(self) -> Tensor:
        """A backdoor often shows in one view alone, as when the body already tells its trigger apart.

        So the strongest view counts.
        """
        even, body = self.outputs[0].shares.shape[-1] ** -0.5, [_by_depth(self.hidden)] if self.hidden else []
        excess = [view.shares - even for view in self.outputs] + [HIDDEN * (view.shares - even) for view in body]
        long, short = torch.stack(excess).amax(dim=0).relu() * _credence(self.outputs, body)
        # Even the short sum holds some of a late attacker's honest past, so its rise over the long one counts for more.
        return torch.maximum(long, short + RISE * (short - long)) + GAP * fmean(self.gaps or [0.0])

    def leaning(self) -> Tensor:
        """Each class's share of the long sum, over all views. Too blunt to judge by, it still ranks the sites."""
        return torch.stack([view.shares[0] for view in (*self.outputs, *self.hidden)]).mean(dim=0)


def _credence(outputs: Sequence[View], body: Sequence[View]) -> Tensor:
    """For each class, a factor near 1 that tells a poisoner's target from a class that a site merely has much of."""
    # Such a site teaches the usual features of that class. A target is taught images of any class.
    agreed = torch.stack([view.agreement for view in (*outputs, *body)]).mean(dim=0).relu()
    # An unusual scanner agrees less on every class, so the site's other classes count too.
    agreed = agreed - agreed.median(dim=-1, keepdim=True).values / 2
    # Once the model has settled, such a site still pulls its class. But little of that is new, and its peers pull
    # straight back, while nobody's data undoes a backdoor. The power leaves any looser opposition out of account.
    novelty = torch.stack([view.novelty for view in outputs]).clamp(min=LEAST_NOVELTY).log().mean(dim=0).exp()
    credence: Tensor = (1 - AGREEMENT * agreed) * (novelty / USUAL_NOVELTY) ** 0.3 * (1 - outputs[0].undone ** 8)
    return credence.clamp(min=LEAST_CREDENCE)


def _by_depth(hidden: Sequence[View]) -> View:
    """The later a layer, the surer its bearing on a class."""
    depths = torch.arange(1, len(hidden) + 1).square()
    return View(*torch.tensordot(depths / depths.sum(), torch.stack(list(map(torch.stack, hidden))), dims=1))
