import itertools
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save

from coward import Verdict
from coward.aggregation import Updates, robust_sum
from coward.defence import Defence, Method
from coward.defence.registry import build_method
from coward.states import Schema
from rig import tasks

PASSED = dict.fromkeys("abcde", Verdict(flagged=False, reason=""))
every_defence = pytest.mark.parametrize("name", ["none", "coward", "coward-paper"])


def opened(name, task=tasks.task):
    network = task.network("cpu")
    defence = Defence(network.schema, build_method(name, network, bytes(32), {"images": 20} if "paper" in name else {}))
    return defence, network.state(), defence.plant(network.state())


@every_defence
def test_buffers_are_aggregated_and_keep_their_dtype_and_shape(name):
    defence, _, broadcast = opened(name, tasks.awkward)
    states = {
        site: broadcast | {"norm.running_mean": torch.full((4,), mean), "norm.num_batches_tracked": torch.tensor(count)}
        for site, mean, count in (("a", 0.0, 4), ("b", 2.0, 8))
    }
    result = defence.aggregate(states, PASSED)
    assert result["norm.running_mean"].tolist() == [1.0] * 4
    assert (result["norm.num_batches_tracked"].tolist(), result["steps"].tolist()) == (6, [2**60 + 1, 0])
    assert {key: (value.dtype, value.shape) for key, value in result.items()} == {
        key: (value.dtype, value.shape) for key, value in tasks.Awkward().state_dict().items()
    }


@pytest.mark.parametrize(("odd", "expected"), [(5.0, 2.4), (1e3, 2.4), (4.0, 2.2), (-1e3, 1.0)])
def test_an_unusual_sites_running_statistics_count_as_far_as_three_deviations_from_the_median(odd, expected):
    defence, _, broadcast = opened("coward", tasks.awkward)
    means = dict(zip("abcde", (1.0, 1.0, 2.0, 3.0, odd), strict=True))
    states = {site: broadcast | {"norm.running_mean": torch.full((4,), mean)} for site, mean in means.items()}
    assert defence.aggregate(states, PASSED)["norm.running_mean"].tolist() == pytest.approx([expected] * 4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bit_models_are_summed_in_more_bits(dtype):
    model = torch.nn.Linear(1, 1, bias=False).to(dtype)
    defence = Defence(Schema.of(model), Method())
    defence.plant({"weight": torch.zeros(1, 1, dtype=dtype)})
    states = {str(site): {"weight": torch.full((1, 1), 60_000, dtype=dtype)} for site in range(600)}
    torch.testing.assert_close(defence.aggregate(states, defence.inspect(states)), states["0"], rtol=0, atol=0)


@every_defence
def test_neither_arrival_order_nor_key_order_changes_a_byte(name):
    defence, _, broadcast = opened(name)
    states = {site: broadcast | {key: torch.randn(8) for key in ("1.weight", "1.bias")} for site in "abc"}
    results = {
        save(defence.aggregate({site: dict(order(states[site].items())) for site in sites}, PASSED))
        for sites in itertools.permutations(states)
        for order in (list, reversed)
    }
    assert len(results) == 1


@every_defence
def test_with_nothing_to_aggregate_the_model_is_as_before_planting(name):
    defence, before, broadcast = opened(name)
    states = {"a": broadcast, "b": broadcast}
    flagged = dict.fromkeys(states, Verdict(flagged=True, reason=""))
    assert save(defence.aggregate(states, flagged)) == save(before)
    assert save(defence.aggregate(states, PASSED, weights={"a": 0, "b": 0})) == save(before)


def test_weights_and_the_server_step_follow_the_formula():
    defence = Defence(Schema.of(torch.nn.Linear(1, 1, bias=False)), Method(), server_step=0.5)
    defence.plant({"weight": torch.tensor([[1.0]])})
    states = {"a": {"weight": torch.tensor([[5.0]])}, "b": {"weight": torch.tensor([[9.0]])}}
    assert defence.aggregate(states, PASSED, weights={"a": 3, "b": 1})["weight"] == 1 + 0.5 * (0.75 * 4 + 0.25 * 8)


def test_under_coward_one_missed_update_cannot_replace_the_model():
    defence, _, broadcast = opened("coward")
    states = {site: broadcast | {"4.bias": broadcast["4.bias"] + 0.1} for site in "abcd"}
    states["e"] = broadcast | {"4.bias": broadcast["4.bias"] + 1e6, "1.running_var": torch.full((8,), 1e6)}
    result = defence.aggregate(states, PASSED)
    torch.testing.assert_close(result["4.bias"], broadcast["4.bias"] + (4 * 0.1 + 1.5 * 0.1) / 5)
    torch.testing.assert_close(result["1.running_var"], broadcast["1.running_var"] * (4 + 3) / 5)


def test_an_unusual_scanner_counts_in_the_first_running_variance_and_nowhere_else():
    model = torch.nn.ModuleDict({"stem": torch.nn.BatchNorm1d(2), "later": torch.nn.BatchNorm1d(2)})
    usual = model.state_dict()
    states = dict.fromkeys("ab", usual) | {
        "c": {name: item + 1.5 * ("running" in name) for name, item in usual.items()}
    }
    updates = Updates(Schema.of(model), usual, states.__getitem__, dict.fromkeys(states, 1.0))
    result = robust_sum(updates, 1, dict.fromkeys(states, 1 / 3), reach=3, contrast=3)
    moved = {name: item.tolist() for name, item in result.items() if not torch.equal(item, usual[name])}
    assert moved == {"stem.running_var": [1.5, 1.5]}


def test_weights_near_the_largest_float_stay_finite():
    defence, largest = Defence(Schema.of(torch.nn.Linear(2, 1, bias=False)), Method()), torch.finfo().max
    defence.plant({"weight": torch.tensor([[-largest, -largest]])})
    states = {site: {"weight": torch.tensor([[largest, largest]])} for site in "abc"}
    assert defence.aggregate(states, defence.inspect(states))["weight"].tolist() == [[largest, largest]]


GROWTH = """
import re, sys
from safetensors.torch import load_file, save_file
from coward import aggregation
from coward.tasks import load_task

task = load_task("cifar10", "resnet18")
schema, state = task.network("cpu").schema, task.first_state(0)
save_file(state, sys.argv[1])
for sites in (2, 40):
    weights = dict.fromkeys(map(str, range(sites)), 1.0)
    updates = aggregation.Updates(schema, state, lambda site: schema.conform(load_file(sys.argv[1])), weights)
    aggregation.clipped_mean(updates, 1, 1)
    print(int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0]) * 1024)
"""


def test_peak_memory_does_not_grow_with_the_number_of_sites(tmp_path):
    file = tmp_path / "update.safetensors"
    few, many = map(int, subprocess.check_output([sys.executable, "-c", GROWTH, file]).split())
    assert many - few < 3 * file.stat().st_size
