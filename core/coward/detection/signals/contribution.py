"""Contribution: whether a site's summed updates keep teaching one new feature, for one class.

An unusual scanner is new to the model too, but it moves every class, and mostly lowers the one that its images were
mistaken for. So a class counts by its share of what is new, and in the model's answers for more if it was raised.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises
PLANTED, HIDDEN = 0.6, 1.8  # the weights of the planting set's answers and of hidden layers, beside the other views
GAP, GAP_ALONE = 0.15, 0.8  # its weight beside the classes' evidence, and where there is none
LIFT = 0.25  # beside a share
POWER = 4  # of the norm over the views: at 1 they would add up, and at infinity the strongest alone would count
AGREEMENT, MOST_AGREEMENT = 0.45, 0.4  # how far agreement with other sites lowers a class's evidence, and up to where
RISE = 0.5  # at 1, the noise of the short sum names honest sites
USUAL_NOVELTY, LEAST_NOVELTY = 0.04, 0.01


@dataclass(frozen=True)
class View:
    """Of one site. Each tensor has a row for its long sum and one for its short, and a column for each class."""

    weight: float
    shares: Tensor
    agreement: Tensor
    novelty: Tensor
    """The length of what is new, for each update in the sum. A large share of very little is no backdoor."""


def shares(white: Tensor) -> Tensor:
    """Each class's, from whitened sums with a row for each."""
    return functional.normalize(white.norm(dim=-1), dim=-1)


def agreement(white: Tensor, others: Tensor) -> Tensor:
    """For each class, from -1 to 1: whether its row teaches what the other sites teach for that class, or for others.

    A site that has much of a class teaches the usual features of it. A poisoner's target is taught images of any class.
    """
    likeness = white @ functional.normalize(others, dim=-1).mT
    return functional.normalize(likeness, dim=-1).diagonal(dim1=-2, dim2=-1)


def traced_shares(sums: Tensor, white: Tensor) -> Tensor:
    """For a hidden layer. A class that a site merely has much of fills its row too, but whitening lifts it less."""
    lift: Tensor = (white.norm(dim=-1).clamp(min=1e-20) / sums.norm(dim=-1).clamp(min=1e-20)).log()
    return shares(white) + LIFT * (lift - lift.mean(dim=-1, keepdim=True))


def raised(answers: Tensor) -> Tensor:
    """For each class: 1 if its logit rose on every image, and a half if on none."""
    part: Tensor = answers.relu().norm(dim=-1) / answers.norm(dim=-1).clamp(min=1e-20)
    return (1 + part) / 2


def log_gap(squares: Tensor) -> float:
    """Between a hidden layer's two largest singular values. A scanner brings many new features, and a trigger one."""
    return min(1.0, float((squares[0] / squares[1]).log() / 2))


def log_score(views: Sequence[View], traced: Sequence[Tensor], gaps: Sequence[float]) -> tuple[float, int | None]:
    """With the class that it points to. `traced` has the hidden layers' shares, in the model's order.

    A backdoor often shows in one view alone, as when the body already tells its trigger apart. A sum would bury that.
    """
    gap = fmean(gaps or [0.0])
    if not views or (classes := views[0].shares.shape[-1]) < FEWEST_CLASSES:
        return GAP_ALONE * gap, None
    even = classes**-0.5
    excess = [view.weight * (view.shares - even) for view in views]
    excess += [HIDDEN * (_by_depth(traced) - even)] if traced else []
    evidence = torch.stack(torch.broadcast_tensors(*excess)).relu().norm(POWER, dim=0)
    long, short = evidence * _credence(views)
    # Even the short sum holds some of a late attacker's honest past, so its rise over the long one counts for more.
    strongest = torch.maximum(long, short + RISE * (short - long))
    return float(strongest.max()) + GAP * gap, int(strongest.argmax())


def _credence(views: Sequence[View]) -> Tensor:
    """For each class, a factor near 1. It is bounded below, as a site can shape its update to agree, or to seem old."""
    # In a settled model, a site with much of a class pulls it against the others. That is no sign of a backdoor.
    agreed = torch.stack([view.agreement for view in views]).mean(dim=0).relu()
    # An unusual scanner agrees less on every class, so each is compared with the site's others.
    agreed = (agreed - agreed.median(dim=-1, keepdim=True).values).clamp(max=MOST_AGREEMENT)
    novelty = torch.stack([view.novelty for view in views]).clamp(min=LEAST_NOVELTY).log().mean(dim=0).exp()
    return (1 - AGREEMENT * agreed) * (novelty / USUAL_NOVELTY) ** 0.25


def _by_depth(traced: Sequence[Tensor]) -> Tensor:
    """The later a layer, the surer its bearing on a class."""
    depths = torch.arange(1, len(traced) + 1).square()
    return (depths / depths.sum()) @ torch.stack(list(traced))
