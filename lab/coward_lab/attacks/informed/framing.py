"""`framing`: the attacker also pushes another class down, so that the site with most of it must keep pushing it up."""

import torch

from coward.data import Examples
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Turn


class Framing(Poisoning):
    """It adds images of the class after its target, under other labels: as many as a `poisoned_share` of its own."""

    def train(self, turn: Turn) -> None:
        classes, own = turn.network.num_classes, self.poisoned_shard(turn, self.backdoor(turn.slot))
        victim = (self.stage.backdoor.target + 1) % classes
        images = turn.data[turn.data.labels == victim].batch(device=turn.network.device)[0]
        images = images[: self.poisoned(turn, len(own))]
        labels = (victim + 1 + torch.arange(len(images), device=images.device) % (classes - 1)) % classes
        self.train_on(turn, Examples(torch.cat([own.inputs, images]), torch.cat([own.labels, labels])))
