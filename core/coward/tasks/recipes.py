"""The recipe that suits a task until its user changes it. Importing this module does not import torch."""

from collections.abc import Mapping
from typing import Any

from coward.task_keys import is_hub_name
from coward.tasks.datasets import DATA_SETS
from coward.tasks.spec import TABLE

# AdamW's step does not depend on the scale of a model's features, which differs widely between published models.
_FOR_HUB: dict[str, dict[str, Any]] = {
    "full": {"rate": 5e-5, "head_rate": 2e-3},
    "head": {"rate": 3e-3},
    "lora": {"rate": 1e-3, "head_rate": 5e-3},
}


def with_defaults(task: str, tune: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `[training]` table. A user who chooses another optimiser gets none of the rates that were meant for AdamW."""
    defaults: dict[str, Any] = {}
    if task in DATA_SETS:
        defaults = {"augmentation": DATA_SETS[task].augmentation}
    elif task != TABLE and is_hub_name(task):
        defaults = {
            "optimiser": "adamw",
            "batch_size": 16,
            "weight_decay": 0.01,
            **_FOR_HUB.get(str(tune), _FOR_HUB["full"]),
        }
        if given.get("optimiser") == "sgd":
            defaults = {"batch_size": 32}
    return defaults | dict(given)
