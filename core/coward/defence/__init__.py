"""What every defence shares: the steps that it supplies, the life of a round, and the verdicts that come of it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coward.defence.lifecycle import Defence
    from coward.defence.method import Measurement, Method, Planting, Roster
    from coward.defence.verdict import Doubt, Evidence, Measured, Verdict

__all__ = ["Defence", "Doubt", "Evidence", "Measured", "Measurement", "Method", "Planting", "Roster", "Verdict"]

_MODULES = {"Defence": "lifecycle"} | dict.fromkeys(("Measurement", "Method", "Planting", "Roster"), "method")


def __getattr__(name: str) -> object:
    """Loaded on first use, so that reading the `registry` never imports torch."""
    if name not in __all__:
        raise AttributeError(f"module 'coward.defence' has no attribute {name!r}")
    return getattr(import_module(f"coward.defence.{_MODULES.get(name, 'verdict')}"), name)
