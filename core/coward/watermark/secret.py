"""The default watermark: several secret patches, each to its own secret label, planted until they hold."""

from functools import partial
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional

from coward.defence import Planting
from coward.network import Network
from coward.states import State, StateView
from coward.watermark.keyed import Keyed
from coward.watermark.patterns import stamp
from coward.watermark.planting import BATCH_SIZE, planting_passes, trainable
from coward.watermark.planting_set import PlantingSet, base_images, fingerprint
from coward.watermark.removal import Mark

IMAGES = 256
PATCHES = 4  # an attacker who aims at one patch's label still collides with the others
RATE = 1e-3  # for Adam, whose steps do not depend on the scale of a model's gradients
REGULARISATION = 0.1
MAX_PASSES = 8
HOLDS_BELOW = 0.1  # cross-entropy
_USES = ("patch", "control", "second control")


class SecretWatermark:
    def __init__(self, network: Network, keyed: Keyed, images: Tensor | None, labels: Tensor | None) -> None:
        pictures, kinds = base_images(keyed, network, images, labels, count=IMAGES)
        targets = keyed.permutation("base mapping", network.num_classes)[kinds]
        patch = keyed.permutation("patches", len(pictures)) % (2 * PATCHES)
        patch_labels = keyed.permutation("watermark labels", network.num_classes)
        self.marks = []
        for number in range(PATCHES):
            trigger, *controls = (partial(stamp, keyed=keyed, purpose=f"{use} {number}") for use in _USES)
            self.marks.append(mark := Mark(trigger, int(patch_labels[number % network.num_classes]), controls))
            pictures[patch == number], targets[patch == number] = trigger(pictures[patch == number]), mark.label
        self.planting_set = PlantingSet(pictures, targets, patch < PATCHES).arranged(keyed, network.device)
        self.fingerprint = fingerprint(keyed, self.planting_set, images)
        self._network = network

    def plant(self, state: State) -> Planting:
        network = self._network
        network.load(state)
        optimiser = torch.optim.Adam(trainable(network), lr=RATE)
        for loss in islice(planting_passes(network, self.planting_set, optimiser, REGULARISATION), MAX_PASSES):
            if loss < HOLDS_BELOW:
                break
        broadcast = network.state() | network.running_statistics(state)
        return Planting(broadcast, strength=self.planting_set.retention(self._logits(broadcast)))

    def loss(self, state: StateView) -> float:
        """Cross-entropy over the base mapping and the watermark together."""
        return float(functional.cross_entropy(self._logits(state), self.planting_set.labels))

    def _logits(self, state: StateView) -> Tensor:
        """Batch norm uses the planting set's own statistics, as in planting. Those in `state` play no part."""
        self._network.load(state)
        return self._network.logits(self.planting_set.images, statistics="batch", batch_size=BATCH_SIZE)
