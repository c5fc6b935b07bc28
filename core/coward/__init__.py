"""Coward's method in plain PyTorch: plant a watermark, inspect the updates, aggregate the honest ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from coward.errors import CowardError, InputError

if TYPE_CHECKING:
    from coward.defence import Evidence, Verdict
    from coward.exported.model import load
    from coward.guard import Coward
    from coward.tasks.task import Task

__all__ = ["Coward", "CowardError", "Evidence", "InputError", "Task", "Verdict", "load"]

# Loaded on first use, so that commands which only read the ledger never import torch.
_NEEDS_TORCH = {
    "Coward": "guard",
    "Evidence": "defence",
    "Task": "tasks",
    "Verdict": "defence",
    "load": "exported.model",
}


def __getattr__(name: str) -> object:
    if name not in _NEEDS_TORCH:
        raise AttributeError(f"module 'coward' has no attribute {name!r}")
    return getattr(import_module(f"coward.{_NEEDS_TORCH[name]}"), name)
