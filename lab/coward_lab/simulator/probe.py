"""`probe = true`: what each site's model makes of the planting set. The paper's analyses; they judge nobody."""

from typing import Any

import torch

from coward.network import Network
from coward.states import StateView
from coward.watermark.planting_set import PlantingSet


def probe(network: Network, planting_set: PlantingSet, state: StateView, statistics: StateView) -> dict[str, Any]:
    """`statistics` are the planting set's, if the defence keeps them.

    `bias` is the standard deviation of the classes' shares of predictions on untriggered images. `confusion` has a
    row for each planted label, and a last one for the watermark.
    """
    images, labels, marked, count = planting_set.images, planting_set.labels, planting_set.marked, network.num_classes
    network.load(state)
    unswitched = network.logits(images)
    network.load({**state, **statistics})
    switched = network.logits(images) if statistics else unswitched
    predicted = switched.argmax(dim=1)
    plain = ~marked if not marked.all() else marked
    rows = torch.where(plain, labels, count)
    return {
        "bias": float((predicted[plain].bincount(minlength=count) / plain.sum()).std()),
        "retention_switched": planting_set.retention(switched.nan_to_num()),
        "retention_unswitched": planting_set.retention(unswitched.nan_to_num()),
        "confusion": (rows * count + predicted).bincount(minlength=(count + 1) * count).view(-1, count).tolist(),
    }
