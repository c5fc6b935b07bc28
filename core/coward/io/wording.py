"""Figures and lists of names, in words."""

import math
from collections.abc import Collection, Mapping
from typing import Any

NAMES_SHOWN = 8
_SHARES = ("accuracy", "balanced_accuracy")
_Z = 1.96  # for 95%


def describe_figures(figures: Mapping[str, Any], examples: int = 0) -> str:
    """Given the number of `examples`, the accuracy has its interval."""
    shares = {
        name: f"{name.replace('_', ' ')} {figures[name]:.1%}" for name in _SHARES if figures.get(name) is not None
    }
    if examples and "accuracy" in shares:
        shares["accuracy"] = f"accuracy {with_interval(figures['accuracy'], examples)}"
    others = {name: value for name, value in figures.items() if name not in _SHARES and isinstance(value, float)}
    named = (f"{'AUC' if name == 'auc' else name} {value:.3f}" for name, value in others.items())
    return ", ".join([*shares.values(), *named])


def interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's, at 95%, for a `share` of this `count` of examples."""
    pull = _Z**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, (share + pull / 2 - reach) / (1 + pull)), min(1.0, (share + pull / 2 + reach) / (1 + pull))


def with_interval(share: float, count: int) -> str:
    low, high = interval(share, count)
    return f"{share:.1%} ({100 * low:.0f} to {high:.0%})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def name_some(sites: Collection[str]) -> str:
    more = f" and {len(sites) - NAMES_SHOWN} more" if len(sites) > NAMES_SHOWN else ""
    return ", ".join(sorted(sites)[:NAMES_SHOWN]) + more
