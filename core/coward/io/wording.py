"""Figures and lists of names, in words."""

from collections.abc import Collection, Mapping
from typing import Any

NAMES_SHOWN = 8
_SHARES = ("accuracy", "balanced_accuracy")


def describe_figures(figures: Mapping[str, Any]) -> str:
    shares = [f"{name.replace('_', ' ')} {figures[name]:.1%}" for name in _SHARES if figures.get(name) is not None]
    others = {name: value for name, value in figures.items() if name not in _SHARES and isinstance(value, float)}
    return ", ".join([*shares, *(f"{'AUC' if name == 'auc' else name} {value:.3f}" for name, value in others.items())])


def name_some(sites: Collection[str]) -> str:
    more = f" and {len(sites) - NAMES_SHOWN} more" if len(sites) > NAMES_SHOWN else ""
    return ", ".join(sorted(sites)[:NAMES_SHOWN]) + more
