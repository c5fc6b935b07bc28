"""CUDA beside the processor, and graphs beside eager steps."""

import threading
from unittest.mock import patch

import pytest
import torch
from torch import nn

from coward import Coward
from coward.data import Examples
from coward.network import Network
from coward.recipe import Recipe
from coward.training import train
from rig import tasks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SHAPE = {"input_shape": (1, 8, 8), "num_classes": 10}


@pytest.fixture
def replays(monkeypatch):
    monkeypatch.setenv("COWARD_FAST_CUDA", "1")
    with patch.object(torch.cuda.CUDAGraph, "replay", autospec=True, side_effect=torch.cuda.CUDAGraph.replay) as spy:
        yield spy


def with_and_without_graphs(model):
    with patch("coward.network.Replays", return_value=lambda key, step, *inputs: step(*inputs)):
        eager = Network(model, **SHAPE, device="cuda")
    return Network(model, **SHAPE, device="cuda"), eager


def batch(count=50):
    return torch.rand(count, 1, 8, 8, device="cuda"), torch.arange(count, device="cuda") % 10


class Odd(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.layers, self.habit, self.steps = tasks.small(), habit, 0

    def forward(self, images):
        self.steps += self.training
        return self.layers(self.habit(self, images))


HABITS = {
    "branches": lambda model, images: images if images.mean() > 0.4 else -images,
    "copies a constant": lambda model, images: images * torch.tensor([2.0], device=images.device),
    "draws lots": lambda model, images: images * float(torch.rand(())),
}


@pytest.mark.parametrize("options", [{}, {"profile": "paper", "images": 100}])
@pytest.mark.parametrize("fast", ["0", "1"])
def test_cuda_plants_and_judges_as_the_processor_does(options, fast, replays, monkeypatch):
    monkeypatch.setenv("COWARD_FAST_CUDA", fast)
    model = tasks.small()
    on_gpu, on_cpu = (Coward(model, **SHAPE, key=bytes(16), device=device, **options) for device in ("cuda", "cpu"))
    for _ in range(2):  # the second planting replays what the first captured
        broadcast, _ = on_gpu.plant(model.state_dict()), on_cpu.plant(model.state_dict())
        assert on_gpu.watermark_strength == pytest.approx(on_cpu.watermark_strength, abs=0.15)
    on_cpu.load_state_dict(on_gpu.state_dict())
    states = {site: broadcast | {"4.weight": broadcast["4.weight"] + 1e-3 * torch.randn(10, 512)} for site in "abcd"}
    states["x"] = broadcast | {"4.weight": -3 * broadcast["4.weight"]}
    found, expected = on_gpu.inspect(states), on_cpu.inspect(states)
    assert [item.flagged for item in found.values()] == [item.flagged for item in expected.values()]
    assert found["a"].scores == pytest.approx(expected["a"].scores, abs=0.1)
    assert replays.called == (fast == "1")


@pytest.mark.parametrize("options", [{}, {"optimiser": "adalayer", "proximal": 0.1, "class_weights": "balanced"}])
def test_training_by_graphs_ends_where_eager_training_does(options, replays):
    model = nn.Sequential(*tasks.small()[:4], nn.Dropout(0.2), nn.Linear(512, 10))
    model.spare = nn.Parameter(torch.ones(3))
    data, recipe, ends = Examples(*batch(103)), Recipe(batch_size=32, **options), []
    for network in with_and_without_graphs(model):
        loss = train(network, data, recipe, rate=0.003, generator=torch.manual_seed(1))
        ends.append((loss, network.state()))
    torch.testing.assert_close(*ends, atol=1e-3, rtol=1e-2)
    assert replays.call_count == 8 and torch.equal(ends[0][1]["spare"], torch.ones(3))


def test_a_graph_follows_a_new_frozen_base(replays):
    model, (images, _) = tasks.small(), batch()
    model[0].weight.requires_grad_(False)
    networks = with_and_without_graphs(model)
    for state in (tasks.small().state_dict() for _ in range(3)):
        for network in networks:
            network.load(state)
        torch.testing.assert_close(*(network.logits(images, often=True) for network in networks))
    assert replays.call_count == 3


@pytest.mark.parametrize("habit", HABITS)
def test_a_model_that_needs_the_host_runs_without_graphs(habit, replays):
    network = Network(Odd(HABITS[habit]), **SHAPE, device="cuda")
    loss, gradients = network.gradients(*batch(), network.trainable(), "batch")
    assert loss > 0 and all(gradient.any() for gradient in gradients) and not replays.called


def test_python_in_a_users_model_runs_in_every_training_step(replays):
    network = Network(Odd(lambda model, images: images), **SHAPE, device="cuda")
    train(network, Examples(*batch(64)), Recipe(batch_size=16), rate=0.01)
    assert network.model.steps == 8 and not replays.called


def test_another_thread_may_use_the_gpu_while_graphs_are_captured(replays):
    done, sums, ones = threading.Event(), [], torch.ones(100, device="cuda")

    def add():
        while not done.is_set():
            sums.append(float((ones + 1).sum()))
        sums.append(None)

    network = Network(tasks.small(), **SHAPE, device="cuda")
    (other := threading.Thread(target=add)).start()
    try:
        losses = [network.gradients(*batch(count), network.trainable(), "batch")[0] for count in range(20, 40)]
    finally:
        done.set()
        other.join()
    assert set(sums) == {200, None} and min(losses) > 0


def test_a_gpu_that_really_runs_out_of_memory_takes_smaller_batches(replays, caplog):
    layers = nn.Upsample(128), nn.Conv2d(1, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    (network, eager), given = with_and_without_graphs(nn.Sequential(*layers)), batch(200)
    expected = eager.gradients(*given, eager.trainable(), "running")
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 400e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        found = network.gradients(*given, network.trainable(), "running")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0.02)
    assert "ran out of memory" in caplog.text
