"""Contribution: whether a site's summed updates keep teaching one new feature, for one class.

An unusual scanner is new to the model too, but it moves every class, and mostly lowers the one that its images were
mistaken for. So a class counts by its share of what is new, and on the planting set only as far as it was raised.
"""

from collections.abc import Sequence
from statistics import fmean

from torch import Tensor
from torch.nn import functional

FEWEST_CLASSES = 3  # of two, one falls exactly as the other rises


def shares(white: Tensor) -> Tensor:
    """Each class's, from whitened sums with a row for each."""
    return functional.normalize(white.norm(dim=-1), dim=-1)


def raised(answers: Tensor) -> Tensor:
    """For each class: 1 if its logit rose on every image, and 0 if on none."""
    part: Tensor = answers.relu().norm(dim=-1) / answers.norm(dim=-1).clamp(min=1e-20)
    return part


def log_gap(squares: Tensor) -> float:
    """Between a hidden layer's two largest singular values. A scanner brings many new features, and a trigger one."""
    return min(1.0, float((squares[0] / squares[1]).log() / 2))


def log_score(by_class: Tensor | None, gaps: Sequence[float]) -> tuple[float, int | None]:
    """With the class that it points to. `by_class` has a row of evidence for each of the sums."""
    gap = fmean(gaps or [0.0])
    if by_class is None or by_class.shape[-1] < FEWEST_CLASSES:
        return gap, None
    strongest = by_class.amax(dim=0)
    return float(strongest.max()) + gap, int(strongest.argmax())
