"""The default watermark: several secret patches, each to its own secret label, planted until they hold."""

from functools import partial
from itertools import zip_longest

import torch
from torch import Tensor

from coward.keyed import Keyed
from coward.network import Network
from coward.network.layers import has_learned, matrices
from coward.states import State, StateView
from coward.watermark.planting_set import PlantingSet, base_images, fingerprint
from coward.watermark.removal import Mark
from coward.watermark.subspace import Descent

IMAGES = 256  # are drawn, and a saved history names them all
PLANTED = 64  # of them: more cost accuracy and time
PATCHES = 4  # an attacker who aims at one patch's label still collides with the others
STEPS = (1, 4, 8, 16)  # at most, by the rounds that have shown which directions the task uses
GAIN, MOMENTUM = 0.2, 0.6  # a step aims to take this share off a loss of 1 or less
LONGEST_STEP = 0.05  # times the norm of the weights
BLANK_BELOW = 0.5  # logits that differ less than this come from a model that has yet to learn
MOST_DISTURBANCE = 0.015  # in a round
HOLDS_BELOW = 0.25  # cross-entropy
_USES = ("patch", "control", "second control")


class SecretWatermark:
    def __init__(self, network: Network, keyed: Keyed, images: Tensor | None, labels: Tensor | None) -> None:
        pictures, kinds = base_images(keyed, network, images, labels, count=IMAGES)
        targets = keyed.permutation("base mapping", network.num_classes)[kinds]
        patch = keyed.permutation("patches", len(pictures)) % (2 * PATCHES)
        patch_labels = keyed.permutation("watermark labels", network.num_classes)
        self.marks, unmarked = [], targets.clone()
        for number in range(PATCHES):
            trigger, *controls = (partial(network.kind.stamp, keyed=keyed, purpose=f"{use} {number}") for use in _USES)
            self.marks.append(mark := Mark(trigger, int(patch_labels[number % network.num_classes]), controls))
            pictures[patch == number], targets[patch == number] = trigger(pictures[patch == number]), mark.label
        drawn = PlantingSet(pictures, targets, patch < PATCHES).arranged(keyed, network.device)
        self.fingerprint = fingerprint(keyed, drawn, images)
        self.planting_set = drawn.first(PLANTED)
        self._unmarked = PlantingSet(pictures, unmarked, patch < PATCHES).arranged(keyed, network.device).first(PLANTED)
        self._network = network

    def plant(self, state: State, subspace: StateView, rounds: int) -> State:
        """`subspace` was learned over this many `rounds`. The less it knows, the less a trained model is moved."""
        network = self._network
        network.load(state)
        blank = not rounds and float(network.logits(self.planting_set.images).std(dim=1).mean()) < BLANK_BELOW
        blank = blank and not has_learned(network.model)  # a fresh head hides a pretrained body
        self._descend(self.planting_set, subspace, STEPS[-1] if blank else STEPS[min(rounds, len(STEPS) - 1)])
        return network.shared() | network.running_statistics(state)

    def unplant(self, state: State, subspace: StateView, rounds: int) -> State:
        """Planting in reverse: a trigger is taught to make no difference, by steps that spare the task."""
        self._network.load(state)
        self._descend(self._unmarked, subspace, STEPS[min(rounds, len(STEPS) - 1)])
        return self._network.shared() | self._network.running_statistics(state)

    def _descend(self, planted: PlantingSet, subspace: StateView, steps: int) -> None:
        """Polyak's step, which needs no rate: the length that would lower a linear loss by a set amount.

        Biases and scales stay as they are, as they would move every image's output alike.
        """
        network = self._network
        names = list(matrices(network))
        weights: list[Tensor] = [*map(network.model.get_parameter, names)] or network.trainable()
        descents = [Descent(weight, subspace.get(name), MOMENTUM) for weight, name in zip_longest(weights, names)]
        longest = LONGEST_STEP * max(1.0, float(torch.nn.utils.get_total_norm(weights)))
        for _ in range(steps):
            loss, gradients = network.gradients(planted.images, planted.labels, weights, "batch")
            if loss < HOLDS_BELOW:
                break
            slope, squares = torch.stack([*map(Descent.aim, descents, gradients)]).sum(dim=0)
            rate = torch.minimum(GAIN * loss.clamp(max=1) / slope.clamp(min=1e-20), longest / squares.sqrt())
            caused = float(torch.stack([descent.step(rate) for descent in descents]).norm())
            if caused > MOST_DISTURBANCE:
                for descent in descents:
                    descent.keep(MOST_DISTURBANCE / caused)
                break
