"""The defences, by name. Importing this module does not import torch."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from coward.errors import unknown

if TYPE_CHECKING:
    from coward.defence import Method
    from coward.network import Network

# Each module has `build(network, key, **options)`.
DEFENCES = {
    "coward": "coward.defences.default",
    "coward-paper": "coward.defences.paper",
    "none": "coward.defences.none",
}
CONDITIONS = ("off", "calibrating", "active", "weak")
DEFAULT_BUDGET = 0.02
WEAK_BELOW = 0.5


def is_weak(strength: float | None) -> bool:
    """Whether a watermark of this strength has failed to take."""
    return strength is not None and strength < WEAK_BELOW


def build_method(name: str, network: "Network", key: bytes, options: Mapping[str, Any]) -> "Method":
    if name not in DEFENCES:
        raise unknown("defence", name, DEFENCES)
    method: Method = import_module(DEFENCES[name]).build(network, key, **options)
    return method
