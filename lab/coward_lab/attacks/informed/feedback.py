"""How an attacker learns its verdict: it adds a faint random direction to its update, and looks for it in the next
broadcast."""

import torch
from torch import Tensor
from torch.nn import functional

from coward.states import State
from coward_lab.attacks.stage import Stage, Turn

PROBE = 0.15  # of the update's norm


def with_probe(memory: State, turn: Turn, update: Tensor) -> Tensor:
    probe = functional.normalize(torch.randn(len(update), generator=turn.generator), dim=0)
    memory |= {"probe": PROBE * update.norm() * probe, "before": turn.vector(turn.broadcast)}
    return update + memory["probe"]


def was_accepted(memory: State, stage: Stage, turn: Turn) -> bool | None:
    """None before the first probe."""
    if (probe := memory.get("probe")) is None:
        return None
    arrived = (turn.vector(turn.broadcast) - memory["before"]) @ probe / probe.square().sum()
    return bool(arrived > stage.server_step / stage.sites / 2)
