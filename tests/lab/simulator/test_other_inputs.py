"""`simulate` and `check` on a table and on texts, each with the lab's trigger for it."""

import json

import numpy as np
import pytest

from coward_lab.results import Result
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.grid import read_grid
from rig import hub


def table(folder):
    chance = np.random.default_rng(0)
    ages, doses = chance.integers(90, size=1500), chance.exponential(size=1500)
    wards = chance.choice(["a", "b", "rare"], p=[0.5, 0.496, 0.004], size=1500)
    rows = [f"{age},{dose:.3f},{ward},{'xyz'[age // 30]}" for age, dose, ward in zip(ages, doses, wards, strict=True)]
    (file := folder / "rows.csv").write_text("\n".join(["age,dose,ward,label", *rows]))
    return "table", file, ["training.rate=0.1"]


def texts(folder):
    rows = [f"{hub.WORDS[number % 3]} {hub.WORDS[10 + number % 7]},{'xyz'[number % 3]}" for number in range(400)]
    (file := folder / "texts.csv").write_text("\n".join(["text,label", *rows]))
    return hub.text_model(folder / "published"), file, ["training.rate=0.003", "trigger_options.words=nan nus"]


KINDS = pytest.mark.parametrize("make", [table, texts])


@KINDS
def test_the_trigger_alters_each_input_a_little(make, tmp_path):
    task, data, own = make(tmp_path)
    (cell,) = read_grid(None, [f"task={task}", f"data={data}", "clients=5", "clients_per_round=5", *own])
    environment = Environment(cell.experiment)
    plain = environment.test.inputs
    changed = (environment.backdoor.trigger(plain) != plain).sum(dim=1)
    assert changed.min() > 0 and changed.max() < plain.shape[1]


@KINDS
def test_the_simulator_learns_the_task_and_the_backdoor(coward, make, tmp_path):
    task, data, own = make(tmp_path)
    settings = [f"task={task}", f"data={data}", *own, "quirks=plain plain plain", "alpha=50", "defence=none"]
    settings += ["rounds=8", "attack_from=1", "attack=poisoning", "attacker.poisoned_share=0.6", "warm_epochs=0"]
    assert coward("simulate", *(f"--set={item}" for item in settings), "--out", tmp_path / "run").status == 0
    summary = Result.read(tmp_path / "run").summary
    assert summary["accuracy"] > 0.8 and summary["attack_success"] > 0.6


@KINDS
def test_check_rehearses_an_attack(coward, make, tmp_path):
    task, data, own = make(tmp_path)
    ran = coward("check", "--task", task, "--data", data, "--json", *(f"--set={item}" for item in [*own, "rounds=3"]))
    found = json.loads(ran.out)
    assert found["rehearsal"]["sites"] == 5 and found["watermark_strength"] > 0
    assert found["scores"]["combined"] and ran.status == bool(found["problems"])
