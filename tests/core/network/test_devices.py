"""A device that runs out of memory, and CUDA beside the processor."""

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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("fast", ["0", "1"])
@both_profiles
def test_cuda_plants_and_judges_as_the_processor_does(options, fast, monkeypatch):
    monkeypatch.setenv("COWARD_FAST_CUDA", fast)
    model = tasks.small()
    on_gpu, on_cpu = guard_for(model, device="cuda", **options), guard_for(model, **options)
    for _ in range(2):  # the second planting replays what the first captured
        broadcast, _ = on_gpu.plant(model.state_dict()), on_cpu.plant(model.state_dict())
        assert on_gpu.watermark_strength == pytest.approx(on_cpu.watermark_strength, abs=0.15)
    on_cpu.load_state_dict(on_gpu.state_dict())
    states = {site: broadcast | {"4.weight": broadcast["4.weight"] + 1e-3 * torch.randn(10, 512)} for site in "abcd"}
    states["x"] = broadcast | {"4.weight": -3 * broadcast["4.weight"]}
    found, expected = on_gpu.inspect(states), on_cpu.inspect(states)
    assert [item.flagged for item in found.values()] == [item.flagged for item in expected.values()]
    assert found["a"].scores == pytest.approx(expected["a"].scores, abs=0.1)
