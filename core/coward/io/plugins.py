"""Loading the user's own code, which a setting names as `module:attribute`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from coward.errors import InputError


def load_attribute(kind: str, name: str) -> Any:
    """The module is found among the installed ones, or in the current folder."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]) or module.endswith(".py"):
        raise InputError(f"the {kind} {name!r} must be module:attribute, such as my_{kind}:{kind} for my_{kind}.py")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return getattr(import_module(module), attribute)
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"cannot load the {kind} {name}: {type(error).__name__}: {error}") from error
