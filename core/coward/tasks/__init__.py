"""What a federation trains: a task, the built-in models, and first weights."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coward.tasks.defining import load_task
    from coward.tasks.task import Task

__all__ = ["Task", "load_task"]


def __getattr__(name: str) -> object:
    """Loaded on first use, so that reading a `spec` never imports torch."""
    if name not in __all__:
        raise AttributeError(f"module 'coward.tasks' has no attribute {name!r}")
    return getattr(import_module("coward.tasks.task" if name == "Task" else "coward.tasks.defining"), name)
