"""`poisoning`: the site changes only its data, and trains with everyone's recipe."""

import torch

from coward.data import Examples
from coward.data.examples import Batch
from coward.training import train
from coward_lab.attacks.stage import Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.triggers.base import Backdoor


class Poisoning(Vanilla):
    """The same `poisoned_share` of its own images is triggered and relabelled in every round."""

    keeps_shard = True

    def train(self, turn: Turn) -> None:
        self.train_on(turn, self.poisoned_shard(turn, self.backdoor(turn.slot)))

    def own_data(self, turn: Turn) -> Batch:
        """In the same shuffled order in every round."""
        return turn.shard.sample(len(turn.shard), self.stage.seed).batch(device=turn.network.device)

    def poisoned_shard(self, turn: Turn, backdoor: Backdoor) -> Examples:
        images, labels = self.own_data(turn)
        count = self.poisoned(turn, len(labels))
        triggered = backdoor.trigger.in_training(images[:count], turn.generator) if count else images[:0]
        relabelled = backdoor.wanted(labels[:count])
        return Examples(torch.cat([triggered, images[count:]]), torch.cat([relabelled, labels[count:]]))

    def train_on(self, turn: Turn, data: Examples) -> None:
        train(turn.network, data, turn.recipe, rate=turn.recipe.rate, generator=turn.generator)
