import json
import shutil
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch

from coward import training
from coward.states import digest
from coward_lab.results import Result
from coward_lab.simulator import federation as simulated
from coward_lab.simulator import warm
from coward_lab.simulator.environment import Environment, key_for
from coward_lab.simulator.muon import FILTER_NORM
from coward_lab.simulator.run import run_experiment
from rig import ROOT
from rig.experiments import flags, measured, results, short


def test_one_run_writes_its_figures_and_a_row_for_each_update(coward, tmp_path):
    ran = coward("simulate", *flags(), "--out", tmp_path)
    summary, updates = measured(Result.read(tmp_path))
    assert ran.status == 0 and "3/3 accuracy" in ran.err
    assert all(
        0 <= summary[key] <= 1 for key in ("accuracy", "attack_success", "true_positive_rate", "false_positive_rate")
    )
    assert len(updates) == 12 and {"score_collision", "norm", "classes", "poisoned"} <= updates[-1].keys()
    assert "another experiment" in coward("simulate", *flags("seed=1"), "--out", tmp_path).err


@pytest.mark.parametrize("settings", [("attack=a3fl",), ("attack=3dfed", "attackers=2", "defence=foolsgold")])
def test_a_run_that_is_stopped_in_every_round_ends_as_an_unbroken_one(tmp_path, monkeypatch, settings):
    experiment, seen = short("rounds=4", *settings), []
    unbroken = run_experiment(experiment, tmp_path / "unbroken")

    def stop_once_in_each(row):
        seen.append(row["round"])
        if seen.count(row["round"]) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(simulated, "CHECKPOINT_SECONDS", 0)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            run_experiment(experiment, tmp_path / "broken", stop_once_in_each)
    assert measured(run_experiment(experiment, tmp_path / "broken", stop_once_in_each)) == measured(unbroken)
    assert seen == [1, 1, 2, 2, 3, 3, 4, 4]


def test_runs_share_the_rounds_before_the_attack_and_lose_nothing_by_it(tmp_path):
    run_experiment(short("attack=pgd", "trigger=blend"), tmp_path / "shared")
    rounds = []
    shared = run_experiment(short(), tmp_path / "shared", lambda row: rounds.append(row["round"]))
    assert rounds == [2, 3]
    assert measured(shared) == measured(run_experiment(short(), tmp_path / "alone"))


@pytest.mark.parametrize("attack", ["poisoning", "brief"])
def test_the_classes_of_an_attacker_who_keeps_its_shard_are_those_of_the_shard(tmp_path, attack):
    experiment = short(f"attack={attack}", "defence=none")
    last = [row for row in run_experiment(experiment, tmp_path).updates if row["poisoned"]][-1]
    labels = Environment(experiment).shards[last["client"]].labels
    assert last["classes"].split() == [str(count) for count in labels.bincount(minlength=10).tolist()]


def test_a_federated_warm_up_trains_the_model(tmp_path):
    settings = ("defence=none", "attack=none", "warm_epochs=0", "rounds=1", "images=1000", "training.batch_size=16")
    cold, warm = (run_experiment(short(*settings, f"warm_rounds={count}"), tmp_path).summary for count in (0, 6))
    assert warm["accuracy"] > cold["accuracy"] + 0.2


def test_a_federated_warm_up_is_plain_averaging_and_goes_on_where_it_was_stopped(monkeypatch, tmp_path):
    settings = ("model=resnet8-quick", "defence=none", "attack=none", "warm_epochs=0", "server_step=0.5", "device=cpu")
    plain = Environment(short(*settings))
    (federation := simulated.Federation(plain, plain.first_state)).run_until(3, tmp_path / "run", lambda row: None)
    monkeypatch.setattr(warm, "ROUNDS_BETWEEN_SAVES", 1)
    with patch.object(warm.log, "info", side_effect=[None, KeyboardInterrupt]), pytest.raises(KeyboardInterrupt):
        warm.warm_state(Environment(short(*settings, "warm_rounds=3")))
    with patch.object(warm.log, "info") as told:
        state = warm.warm_state(Environment(short(*settings, "warm_rounds=3")))
    floats = [name for name, tensor in state.items() if tensor.is_floating_point()]
    found, expected = ({name: item[name] for name in floats} for item in (state, federation.state))
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0.01)
    assert told.call_count == 1


def test_a_warm_up_by_muon_trains_the_model_and_holds_its_kernels_at_one_norm():
    environment = Environment(short("model=resnet8-quick", "images=1000", "warm_epochs=3", "warm_optimiser=muon"))
    environment.network.load(state := warm.warm_state(environment))
    kernels = [tensor for tensor in state.values() if tensor.dim() == 4]
    assert [float(item.norm() / len(item) ** 0.5) for item in kernels] == [pytest.approx(FILTER_NORM)] * 9
    assert training.accuracy(environment.network, environment.test) > 0.85


def test_a_central_warm_up_that_was_stopped_goes_on_to_the_same_model(tmp_path, monkeypatch):
    def warmed(cache, stop_in=None):
        def train(*given, **options):
            epochs.append(cache)
            if epochs.count(cache) == stop_in:
                raise KeyboardInterrupt
            return training.train(*given, **options)

        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        monkeypatch.setattr(warm, "train", train)
        return warm.warm_state(Environment(short("warm_epochs=3")))

    epochs = []
    with pytest.raises(KeyboardInterrupt):
        warmed("stopped", stop_in=3)
    assert digest(warmed("stopped")) == digest(warmed("whole"))
    assert epochs.count("stopped") == 4 and not list(tmp_path.rglob("*.unfinished"))


def test_a_grid_gives_the_same_results_in_several_processes(coward, tmp_path):
    grid = flags("defence=none,flame")
    for workers in (1, 2):
        assert (
            coward("simulate", *grid, "--ray", "off", "--workers", workers, "--out", tmp_path / str(workers)).status
            == 0
        )
    assert len(results(tmp_path / "1")) == 2 and results(tmp_path / "1") == results(tmp_path / "2")


def test_a_failed_cell_is_named_and_can_be_run_alone(coward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fragile_attack.py").write_text(
        "from coward_lab.attacks.vanilla import Vanilla\n"
        "class Attack(Vanilla):\n"
        "    def train(self, turn):\n"
        "        open('needed').close()\n"
    )
    command = (
        "simulate",
        *flags("defence=none", "attack=fragile_attack:Attack,vanilla"),
        "--workers",
        1,
        "--out",
        "out",
    )
    ran = coward(*command)
    assert ran.status == 1 and "FAILED: FileNotFoundError" in ran.err and len(results(tmp_path / "out")) == 1
    cell = ran.err.split()[-1]
    assert coward(*command, "--dry-run").out.split() == [cell]
    (tmp_path / "needed").touch()
    assert coward(*command, "--only", cell).status == 0 and len(results(tmp_path / "out")) == 2


def test_the_example_defence_catches_the_example_attack(coward, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    own = ("attack=my_attack:Stripe", "attack_options.boost=20", "defence=my_defence:LongUpdates")
    assert coward("simulate", *flags(*own), "--out", "out").status == 0
    assert Result.read(tmp_path / "examples/out").summary["true_positive_rate"] == 1


def test_an_attacker_on_its_own_shard_sees_it_through_its_scanner(tmp_path):
    def first_update(scanner):
        sites = (f"quirks={scanner} plain plain plain", "clients=4", "attack_from=1", "rounds=1", "defence=none")
        return run_experiment(short(*sites, "attacker.images=0"), tmp_path).updates[0]

    plain, inverted = first_update("plain"), first_update("inverted")
    assert plain["poisoned"] and plain["classes"] == inverted["classes"] and plain["norm"] != inverted["norm"]


def test_the_simulator_needs_none_of_the_servers_packages(tmp_path):
    absent = ["pydantic", "tomlkit", "prometheus_client"]
    script = f"import sys; sys.modules |= dict.fromkeys({absent}); import coward_cli.__main__"
    subprocess.run([sys.executable, "-c", script, "simulate", *flags("defence=none"), "--out", tmp_path], check=True)
    assert json.loads((tmp_path / "result.json").read_text())["format"] == 1


def test_a_simulated_federation_and_a_real_one_reach_the_same_verdicts(federation, tmp_path):
    settings = {"rounds": 10, "clients_per_round": 4, "defence": "coward", "seed": 3, "training__epochs": 1}
    typed = [f"{key.replace('__', '.')}={value}" for key, value in settings.items()]
    attack = (
        "attack_from=9",
        "attacker.images=0",
        "attacker.epochs=6",
        "attacker.poisoned_share=0.3",
        "attacker.decay=1",
    )
    experiment = short(*typed, *attack, "attacker.batch_size=64", "clients=4", "warm_epochs=0", "images=600")
    environment, rig = Environment(experiment), federation("digits", key=key_for(3), **settings)
    rig.serve()
    for name, shard in environment.shards.items():
        np.savez(tmp_path / f"{name}.npz", x=shard.inputs.numpy(), y=shard.labels.numpy())
        arguments = [rig.invite(name), "--data", tmp_path / f"{name}.npz", "--seed", environment.site_seed(name)]
        if name == "site-1":
            command = [sys.executable, "-m", "coward_lab.demo.attacker", *map(str, arguments)]
            rig.callback(rig.enter_context(subprocess.Popen(command)).kill)
        else:
            rig.command("join", *arguments)
    updates = run_experiment(experiment, tmp_path).updates
    rig.wait_for_round(updates[-1]["round"])  # with those that healing adds

    real = rig.ledger.verdicts()
    outcomes = [(item.round, item.client, item.flagged) for item in real]
    assert outcomes == [(row["round"], row["client"], row["flagged"]) for row in updates]
    assert (9, "site-1", True) in outcomes
    for item, row in zip(real, updates, strict=True):
        if item.round < 9:  # the real attacker keeps its class prior, which the simulated one does not
            assert item.scores == pytest.approx({key[6:]: row[key] for key in row if key[:6] == "score_"}, abs=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_simulator_runs_on_cuda(tmp_path):
    summary = run_experiment(short("device=cuda", "attack=a3fl", "probe=true"), tmp_path).summary
    assert summary["hardware"] == torch.cuda.get_device_name() and len(summary["curve"]) == 3
