"""A device that runs out of memory, is busy, or is too old."""

import pytest
import torch
from torch import nn

from coward import Coward
from coward.data import Examples
from coward.errors import CowardError, InputError
from coward.network import Network
from coward.network.devices import resolve_device
from coward.recipe import Recipe
from coward.training import train
from coward.training.evaluation import evaluate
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


@pytest.mark.parametrize("images", [None, torch.rand(100, 1, 8, 8)])
def test_cleaning_takes_smaller_batches(images):
    model = tasks.small()
    marked = guard_for(model).plant(model.state_dict())
    cleaned = guard_for(model, preprocess=Memory(10)).clean(marked, images)
    assert cleaned["4.weight"].isfinite().all() and not torch.equal(cleaned["4.weight"], marked["4.weight"])


def test_training_and_evaluation_in_little_memory_end_where_they_would_have():
    model, ends = nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), []
    data = Examples(torch.rand(100, 1, 8, 8), torch.arange(100) % 10)
    for room in (100, 10):
        network = Network(model, **SHAPE, preprocess=Memory(room), device="cpu")
        loss = train(network, data, Recipe(), rate=0.03, generator=torch.manual_seed(1))
        ends.append((loss, evaluate(network, data).loss, network.state()))
    torch.testing.assert_close(*ends, atol=2e-3, rtol=0.01)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("out of memory"), RuntimeError("CUDA error: it is busy")])
def test_a_busy_device_is_not_blamed_on_the_model(error):
    def fail(images):
        raise error

    with pytest.raises(CowardError, match=f"another job.*{error}") as raised:
        Network(tasks.small(), **SHAPE, preprocess=fail, device="cpu")
    assert not isinstance(raised.value, InputError)


@pytest.mark.parametrize(("capability", "chosen"), [((7, 0), "cpu"), ((7, 5), "cuda"), ((12, 1), "cuda")])
def test_auto_passes_over_a_gpu_that_pytorch_has_no_code_for(monkeypatch, caplog, capability, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert resolve_device().type == chosen and ("capability 7.0" in caplog.text) == (chosen == "cpu")
