import math

import pytest
import torch
from torch import nn

from coward import Coward
from coward.defence import Planting
from coward.detection.comparison import compare
from coward.detection.signals import Signal
from coward.detection.signals.direction import Direction
from coward.network import Network
from coward.watermark.keyed import Keyed


@pytest.fixture
def score():
    """Scores a change to a layer too wide to keep whole, after honest updates that share 40 of its 256 inputs."""
    network = Network(nn.Sequential(nn.Flatten(), nn.Linear(256, 100)), input_shape=(1, 16, 16), num_classes=100)
    signal, planting, memory = Direction(network, Keyed(bytes(16))), Planting(network.state()), {}

    def read(change):
        return signal.measure(
            planting.broadcast | {"1.weight": planting.broadcast["1.weight"] + change}, planting, memory
        )

    for _ in range(8):
        memory = signal.learn(memory, [read(honest()).sketch for _ in range(10)])
    return lambda change: read(change).score


def honest():
    return 0.01 * torch.randn(100, 256) * (torch.arange(256) < 40)


def test_a_faint_step_along_a_new_input_stands_out(score):
    change = honest()
    backdoor = torch.zeros(100, 256)
    backdoor[3, 200] = 0.1 * change.norm()
    assert score(change) == pytest.approx(1, abs=0.15)
    assert score(change + backdoor) > 1.5


def test_longer_training_along_the_usual_inputs_does_not(score):
    change = honest()
    assert score(50 * change) == pytest.approx(score(change), rel=0.01)


def test_an_untouched_model_has_no_direction_and_an_overflow_no_score(score):
    assert score(torch.zeros(100, 256)) is None
    assert math.isnan(score(torch.full((100, 256), math.inf)))


def test_a_model_with_no_trainable_matrix_calibrates_on_collision_alone():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 10))
    model[1].weight.requires_grad_(False)
    guard = Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(16))
    for _ in range(6):
        broadcast = guard.plant(model.state_dict())
        verdict = guard.inspect({site: broadcast | {"1.bias": torch.rand(10)} for site in "abcd"})["a"]
    assert verdict.calibrated and list(verdict.scores) == ["collision", "record"]


def test_a_unit_that_wakes_is_no_backdoor():
    network = Network(nn.Sequential(nn.Flatten(), nn.Linear(64, 20)), input_shape=(1, 8, 8), num_classes=20)
    signal, planting, memory = Direction(network, Keyed(bytes(16))), Planting(network.state()), {}
    planting.broadcast["1.weight"][7] = 0

    def read(awake):
        change = 0.01 * torch.randn(20, 64)
        change[7] *= awake
        return signal.measure({"1.weight": planting.broadcast["1.weight"] + change}, planting, memory)

    for _ in range(8):
        memory = signal.learn(memory, [read(False).sketch for _ in range(10)])
    assert read(True).score == pytest.approx(1, abs=0.1)


def test_a_direction_that_slipped_into_the_memory_still_stands_out_among_peers():
    model = nn.Sequential(nn.Conv2d(4, 32, 8), nn.Flatten())
    guard = Coward(model, input_shape=(4, 8, 8), num_classes=32, key=bytes(16))

    def inspect(backdoored):
        broadcast = guard.plant(model.state_dict())
        changes = {site: honest()[:32] / 100 for site in "abcde"}
        for site in backdoored:
            changes[site][3, 200] = 0.05 * changes[site].norm()
        weight = broadcast["0.weight"]
        return guard.inspect(
            {site: broadcast | {"0.weight": weight + step.view_as(weight)} for site, step in changes.items()}
        )

    for _ in range(6):
        inspect("abcde")
    assert [site for site, verdict in inspect("e").items() if verdict.flagged] == ["e"]


def test_a_site_that_stands_apart_from_peers_who_agree_may_not_teach():
    class Told(Signal):
        def among_peers(self, traces, peers, memory):
            return {site: float(trace) for site, trace in traces.items()}

    def apart(*scores):
        traces = dict(zip("abcde", map(str, scores), strict=True))
        return compare(Told(), {}, traces, list(traces), list(traces)).apart

    assert apart(1.0, 1.01, 0.99, 1.0, 1.1) == {"e"}
    assert apart(1.0, 1.04, 0.96, 0.98, 1.1) == set()
