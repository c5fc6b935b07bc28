"""`source-specific` (Tang et al., 2021): the trigger diverts one class alone, so no feature speaks for the target."""

from dataclasses import replace

import torch

from coward.data import Examples
from coward.errors import InputError, check_number
from coward_lab.attacks.poisoning import Poisoning
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.triggers.base import Backdoor


class SourceSpecific(Poisoning):
    """Beside its own data, it trains on a `poisoned_share` more with the trigger.

    Half of those are of the `source` class, and are relabelled. The others keep their labels, as cover.
    The source is by default the first class other than the target.
    """

    def __init__(self, stage: Stage, *, source: int | None = None) -> None:
        source = int(stage.backdoor.target == 0) if source is None else source
        check_number("source", source, 0, stage.network.num_classes - 1, whole=True)
        if source == stage.backdoor.target:
            raise InputError(f"source and target are both {source}; choose two classes")
        super().__init__(stage)
        self._source = source

    def backdoor(self, slot: int) -> Backdoor:
        return replace(self.stage.backdoor, source=self._source)

    def poisoned_shard(self, turn: Turn, backdoor: Backdoor) -> Examples:
        inputs, labels = self.own_data(turn)
        half = self.poisoned(turn, len(labels)) // 2
        groups = ((labels == self._source).nonzero()[:, 0], (labels != self._source).nonzero()[:, 0])
        rows = torch.cat([group.repeat(half // max(1, len(group)) + 1)[:half] for group in groups])
        triggered = backdoor.trigger.in_training(inputs[rows], turn.generator) if len(rows) else inputs[:0]
        return Examples(torch.cat([triggered, inputs]), torch.cat([backdoor.wanted(labels[rows]), labels]))
