"""A model's figures, in words."""

from collections.abc import Mapping
from typing import Any

_SHARES = ("accuracy", "balanced_accuracy")


def describe_figures(figures: Mapping[str, Any]) -> str:
    shares = [f"{name.replace('_', ' ')} {figures[name]:.1%}" for name in _SHARES if figures.get(name) is not None]
    others = {name: value for name, value in figures.items() if name not in _SHARES and isinstance(value, float)}
    return ", ".join([*shares, *(f"{'AUC' if name == 'auc' else name} {value:.3f}" for name, value in others.items())])
