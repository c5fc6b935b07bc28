"""CUDA beside the processor."""

import pytest
import torch
from torch import nn

from coward import Coward
from coward.network import Network
from rig import tasks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
SHAPE = {"input_shape": (1, 8, 8), "num_classes": 10}


def batch(count=50):
    return torch.rand(count, 1, 8, 8, device="cuda"), torch.arange(count, device="cuda") % 10


@pytest.mark.parametrize("options", [{}, {"profile": "paper", "images": 100}])
def test_cuda_plants_and_judges_as_the_processor_does(options):
    model = tasks.small()
    on_gpu, on_cpu = (Coward(model, **SHAPE, key=bytes(16), device=device, **options) for device in ("cuda", "cpu"))
    for _ in range(2):
        broadcast, _ = on_gpu.plant(model.state_dict()), on_cpu.plant(model.state_dict())
        assert on_gpu.watermark_strength == pytest.approx(on_cpu.watermark_strength, abs=0.15)
    on_cpu.load_state_dict(on_gpu.state_dict())
    states = {site: broadcast | {"4.weight": broadcast["4.weight"] + 1e-3 * torch.randn(10, 512)} for site in "abcd"}
    states["x"] = broadcast | {"4.weight": -3 * broadcast["4.weight"]}
    found, expected = on_gpu.inspect(states), on_cpu.inspect(states)
    assert [item.flagged for item in found.values()] == [item.flagged for item in expected.values()]
    assert found["a"].scores == pytest.approx(expected["a"].scores, abs=0.1)


def test_a_gpu_that_really_runs_out_of_memory_takes_smaller_batches(caplog):
    layers = nn.Upsample(128), nn.Conv2d(1, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)
    network, given = Network(nn.Sequential(*layers), **SHAPE, device="cuda"), batch(200)
    expected = network.gradients(*given, network.trainable(), "running")
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 400e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties(0).total_memory)
    try:
        found = network.gradients(*given, network.trainable(), "running")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0.02)
    assert "ran out of memory" in caplog.text
