"""A device that runs out of memory."""

import pytest
import torch
from torch import nn

from coward import Coward
from coward.errors import CowardError
from coward.network import Network
from rig import tasks

both_profiles = pytest.mark.parametrize("options", [{}, {"profile": "paper", "images": 100}])
SHAPE = {"input_shape": (1, 8, 8), "num_classes": 10}


class Memory:
    """As a model's `preprocess`, it has room for this many images."""

    def __init__(self, room=1000):
        self.room = room

    def __call__(self, images):
        if len(images) > self.room:
            raise torch.OutOfMemoryError("out of memory")
        return images


def guard_for(model, **options):
    return Coward(model, **SHAPE, key=bytes(16), **{"device": "cpu"} | options)


@both_profiles
def test_with_little_memory_a_round_takes_smaller_batches(options, caplog):
    model = tasks.small()
    guard = guard_for(model, preprocess=Memory(20), **options)
    broadcast = guard.plant(model.state_dict())
    assert not torch.equal(broadcast["4.weight"], model[4].weight)
    assert guard.score("a", broadcast)["problem"] is None and "ran out of memory" in caplog.text


def test_memory_that_runs_short_between_two_sites_is_not_held_against_the_second():
    model, memory = tasks.small(), Memory()
    guard = guard_for(model, preprocess=memory)
    broadcast = guard.plant(model.state_dict())
    before = guard.score("a", broadcast)["scores"]
    memory.room = 5
    assert guard.score("b", broadcast)["scores"] == before == {"collision": 0, "size": 0}


def test_gradients_in_parts_add_up_to_the_whole():
    model, batch = nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), (torch.rand(50, 1, 8, 8), torch.arange(50) % 10)
    networks = [Network(model, **SHAPE, preprocess=Memory(room), device="cpu") for room in (50, 15)]
    whole, parts = (item.gradients(*batch, list(item.model.parameters()), "running") for item in networks)
    torch.testing.assert_close(parts, whole, atol=2e-3, rtol=0.02)


def test_no_room_for_even_a_few_images_is_named():
    model = tasks.small()
    with pytest.raises(CowardError, match="no memory for a batch of 4"):
        guard_for(model, preprocess=Memory(2)).plant(model.state_dict())
