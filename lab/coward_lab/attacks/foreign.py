"""Out-of-distribution images of the attacker's own, made as the server makes its planting set but from another key."""

import torch
from torch import Tensor

from coward.inputs.patterns import generate_images, stamp
from coward.keyed import Keyed
from coward_lab.attacks.stage import Stage, Turn

COUNT, KINDS, PATCHES = 512, 64, 16


class Foreign:
    def __init__(self, stage: Stage) -> None:
        self.keyed = Keyed(f"the attacker's own key {stage.seed}".encode())
        self.plain = generate_images(self.keyed, COUNT, stage.network.input_shape, KINDS)[0]
        parts = enumerate(self.plain.chunk(PATCHES))
        self.patched = torch.cat([stamp(part, self.keyed, f"patch {number}") for number, part in parts])


def some(images: Tensor, count: int, turn: Turn) -> Tensor:
    return images[torch.randint(len(images), (count,), generator=turn.generator)].to(turn.network.device)
