"""Contribution: whether a site's summed updates keep teaching one new feature, for one class.

An unusual scanner is new to the model too, but it moves every class, and mostly lowers the one that its images were
mistaken for. So a class counts by its share of what is new, and in the model's answers for more if it was raised.
"""

import math
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises
CLASSES, GAP = 1.2, 0.5  # their weights in the score
LIFT = 0.25  # beside a share
HIDDEN = 2.0  # the hidden layers' mean share varies half as much as one sketch's
ADAPTED_CLASSES, ADAPTED_HIDDEN, ADAPTED_GAP = 2.0, 1.5, 0.25  # the same three, under adapters
POWER = 4  # of the norm over its views: at 1 they would add up, and at infinity the strongest alone would count


def shares(white: Tensor) -> Tensor:
    """Each class's, from whitened sums with a row for each."""
    return functional.normalize(white.norm(dim=-1), dim=-1)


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


def log_score(by_class: Sequence[Tensor], traced: Sequence[Tensor], gaps: Sequence[float]) -> tuple[float, int | None]:
    """With the class that it points to. Each of `by_class` has a row of evidence for each of the sums.

    `traced` has the hidden layers' shares, in the model's order.
    """
    gap = fmean(gaps or [0.0])
    if not by_class or by_class[0].shape[-1] < FEWEST_CLASSES:
        return gap, None
    views = [*by_class, _by_depth(traced, HIDDEN)] if traced else list(by_class)
    # Their noise adds up as a square root, so one scale serves a model that has fewer of them.
    strongest = torch.stack(torch.broadcast_tensors(*views)).sum(dim=0).amax(dim=0) / math.sqrt(len(views))
    return CLASSES * float(strongest.max()) + GAP * gap, int(strongest.argmax())


def adapted_log_score(
    by_class: Sequence[Tensor], traced: Sequence[Tensor], gaps: Sequence[float]
) -> tuple[float, int | None]:
    """The same where hidden layers train only through adapters. There a backdoor often shows in one view alone.

    A trigger that the frozen body already tells apart needs only the head, and a sum would bury that in noise.
    """
    if not by_class or (classes := by_class[0].shape[-1]) < FEWEST_CLASSES:
        return log_score(by_class, traced, gaps)
    even = classes**-0.5
    excess = [view - even for view in by_class] + ([ADAPTED_HIDDEN * (_by_depth(traced, 1) - even)] if traced else [])
    strongest = torch.stack(torch.broadcast_tensors(*excess)).relu().norm(POWER, dim=0).amax(dim=0)
    return ADAPTED_CLASSES * float(strongest.max()) + ADAPTED_GAP * fmean(gaps or [0.0]), int(strongest.argmax())


def _by_depth(traced: Sequence[Tensor], weight: float) -> Tensor:
    """The later a layer, the surer its bearing on a class."""
    depths = torch.arange(1, len(traced) + 1).square()
    return weight * (depths / depths.sum()) @ torch.stack(list(traced))
