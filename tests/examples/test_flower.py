"""`CowardStrategy`: on its own, and in Flower's runtime, on a machine that reaches nothing."""

import re
from types import SimpleNamespace

import pytest
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from coward import Coward
from coward.integrations.flower import CowardStrategy
from rig import ROOT, tasks, until
from rig.federation import KEY
from rig.machines import Machines


def test_no_reply_can_end_the_run_or_reach_the_model_unscored(monkeypatch):
    for name in ("_run_id", "_node_id", "_task_id"):  # the runtime sets these
        monkeypatch.setattr(TaskIdentity, name, 1)
    model = tasks.small()
    strategy = CowardStrategy(Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(32)))
    grid = SimpleNamespace(get_node_ids=lambda: list(range(1, 8)))
    asked = strategy.configure_train(1, ArrayRecord(model.state_dict()), ConfigRecord(), grid)
    asked = {message.metadata.dst_node_id: message for message in asked}
    broadcast = asked[1].content["arrays"].to_torch_state_dict()
    contents = {
        1: {"arrays": ArrayRecord(broadcast), "metrics": MetricRecord({"num-examples": 0})},
        2: {"arrays": ArrayRecord(broadcast)},
        3: {"arrays": ArrayRecord(broadcast | {"4.bias": torch.full((10,), torch.nan)})},
        4: {"arrays": ArrayRecord(broadcast | {"extra": torch.ones(1)})},
        5: {"arrays": ArrayRecord({"4.bias": Array("float32", (10,), "numpy.ndarray", b"junk")})},
        6: {},
    }
    replies = [Message(RecordDict(content), reply_to=asked[node]) for node, content in contents.items()]
    replies.append(Message(Error(1, "crashed"), reply_to=asked[7]))

    arrays, metrics = strategy.aggregate_train(1, iter(replies))
    assert [node for node, verdict in strategy.verdicts[1].items() if verdict.flagged] == [3, 4, 5, 6]
    assert metrics["coward-flagged"] == 4
    torch.testing.assert_close(dict(arrays.to_torch_state_dict()), broadcast)
    assert strategy.aggregate_evaluate(1, replies) is None


@pytest.mark.parametrize(
    "config",
    ["defended=true", *(pytest.param(f"{key}=false", marks=pytest.mark.slow) for key in ("defended", "attacked"))],
)
def test_the_example_keeps_an_attacker_out_of_flowers_runtime(tmp_path, config):
    (tmp_path / "config.toml").write_text('[superlink.test]\naddress = "127.0.0.1:8000"\ninsecure = true\n')
    settings = f"""export FLWR_HOME={tmp_path} FLWR_TELEMETRY_ENABLED=0 RAY_USAGE_STATS_ENABLED=0
        export FLWR_DISABLE_UPDATE_CHECK=1 FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1
    """
    with Machines(tmp_path) as machines:
        machines.server.start(f"{settings} flower-superlink --insecure --simulation --port 8000")
        until(lambda: "8000" in machines.server.output())
        run = f"""{settings} sleep 3
            flwr run {ROOT}/examples/flower test --stream --run-config '{config} key="{KEY.hex()}"' \
                --federation-config 'num-supernodes=6 client-resources-num-cpus=1 init-args-num-cpus=1'
        """
        machines.server.run(run, seconds=500)
        output = machines.server.output()
    accuracy, success = map(float, re.search(r"accuracy (\S+), attack success (\S+)", output).groups())
    print(f"{config}: accuracy {accuracy}, attack success {success}")
    assert accuracy > 0.9 and (success > 0.8 if config == "defended=false" else success < 0.05), output


def test_a_withdrawal_near_the_end_adds_the_rounds_that_healing_needs(monkeypatch):
    for name in ("_run_id", "_node_id", "_task_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
    model = tasks.small()

    def reply(message):
        state = message.content["arrays"].to_torch_state_dict()
        state |= {name: state[name] + 0.001 for name in ("0.weight", "4.bias")}
        if message.metadata.dst_node_id == 4 and message.content["config"]["server-round"] > 3:
            state["4.weight"] *= -3
        content = {"arrays": ArrayRecord(state), "metrics": MetricRecord({"num-examples": 1})}
        return Message(RecordDict(content), reply_to=message)

    grid = SimpleNamespace(
        get_node_ids=lambda: [1, 2, 3, 4], send_and_receive=lambda messages, timeout: list(map(reply, messages))
    )
    strategy = CowardStrategy(Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(32)), fraction_evaluate=0)
    evaluated = []
    result = strategy.start(
        grid, ArrayRecord(model.state_dict()), num_rounds=7, evaluate_fn=lambda number, _: evaluated.append(number)
    )
    (named,) = [number for number, verdicts in strategy.verdicts.items() if verdicts[4].withdrawn]
    assert list(strategy.verdicts) == list(result.train_metrics_clientapp) == list(range(1, named + 5))
    assert evaluated == list(range(named + 5))
    assert named > 3 and not strategy.guard.healing and "4" not in strategy.guard.sums


def test_nodes_that_keep_batch_norm_local_are_aggregated_as_under_fedavg(monkeypatch):
    for name in ("_run_id", "_node_id", "_task_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
    model, sent = tasks.small(), []

    def reply(message):
        sent.append(state := message.content["arrays"].to_torch_state_dict())
        own = {name: tensor + 0.001 for name, tensor in state.items() if not name.startswith("1.")}
        return Message(
            RecordDict({"arrays": ArrayRecord(own), "metrics": MetricRecord({"num-examples": 1})}), reply_to=message
        )

    grid = SimpleNamespace(
        get_node_ids=lambda: [1, 2, 3], send_and_receive=lambda messages, timeout: list(map(reply, messages))
    )
    strategy = CowardStrategy(Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(32)), fraction_evaluate=0)
    final = strategy.start(grid, ArrayRecord(model.state_dict()), num_rounds=2).arrays.to_torch_state_dict()
    assert not any(verdict.flagged for verdicts in strategy.verdicts.values() for verdict in verdicts.values())
    assert final.keys() == sent[-1].keys() == {"0.weight", "4.weight", "4.bias"}
    torch.testing.assert_close(final["4.bias"], model[4].bias.detach() + 0.002)
    assert strategy.guard.clean(final).keys() == final.keys()
