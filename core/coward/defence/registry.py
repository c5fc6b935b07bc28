"""The defences, by name. Importing this module does not import torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from coward.errors import InputError, unknown
from coward.io.config import call_with
from coward.io.plugins import load_attribute

if TYPE_CHECKING:
    from coward.defence.method import Method
    from coward.network import Network

# Each is called as `build(network, key, **options)`, and so is a user's own `module:attribute`.
DEFENCES = {
    "coward": "coward.defences.coward.method:build",
    "coward-paper": "coward.defences.paper:build",
    "none": "coward.defences.none:build",
    "indicator": "coward.defences.rivals.indicator:Indicator",
    "multikrum": "coward.defences.rivals.multikrum:MultiKrum",
    "foolsgold": "coward.defences.rivals.foolsgold:FoolsGold",
    "rflbat": "coward.defences.rivals.rflbat:Rflbat",
    "deepsight": "coward.defences.rivals.deepsight:DeepSight",
    "flame": "coward.defences.rivals.flame:Flame",
    "alignins": "coward.defences.rivals.alignins:AlignIns",
    "mars": "coward.defences.rivals.mars:Mars",
    "median": "coward.defences.rivals.median:Median",
    "trimmed-mean": "coward.defences.rivals.trimmed_mean:TrimmedMean",
    "norm-clipping": "coward.defences.rivals.norm_clipping:NormClipping",
    "rfa": "coward.defences.rivals.rfa:Rfa",
}
PLANTING = ("coward", "coward-paper", "indicator")
"""The defences that take `planting_images` and `planting_labels`."""
DOWNLOADING = ("coward-paper", "indicator")
"""Those of them whose planting set is a download, unless `planting_data` is set."""
WITHDRAWAL, UNPROTECTED = "withdrawal", "poisoning"
"""Keys of a defence's `protection`. The second is there only if no signal at all can tell a poisoner, and says why."""
CONDITIONS = ("off", "calibrating", "active", "weak")
DEFAULT_BUDGET = 0.02
DEFAULT_CONTRIBUTION_GB = 4.0
DEFAULT_HEALING_ROUNDS = 10
"""The most that are added to a run, so that it does not end on a withdrawal."""
WEAK_BELOW = 0.5


def is_weak(strength: float | None) -> bool:
    """Whether a watermark of this strength has failed to take."""
    return strength is not None and strength < WEAK_BELOW


def check_defence(name: str) -> str:
    if name not in DEFENCES and ":" not in name:
        raise unknown("defence", name, DEFENCES)
    return name


def build_method(name: str, network: "Network", key: bytes, options: Mapping[str, Any]) -> "Method":
    from coward.defence.method import Method

    build = load_attribute("defence", DEFENCES.get(check_defence(name), name))
    method = call_with(build, options, network, key) if callable(build) else None
    if not isinstance(method, Method):
        raise InputError(f"{name} must take a network and a key, and return a coward.defence.Method")
    method.name, method.network = name, network
    return method
