"""Sites that bring their own files, and a few cells of the four hospitals where their data are at hand."""

import os
from pathlib import Path

import numpy as np
import pytest

from coward import InputError
from coward_lab import real_data
from coward_lab.report.outcomes import outcomes
from coward_lab.report.runs import as_row
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.grid import read_grid
from coward_lab.simulator.run import run_experiment
from rig import ROOT

HEART = Path(os.environ.get("REAL_DATA", ROOT.parent / "shared" / "data")) / "heart"


def table(file, count):
    rows = np.random.default_rng(count).normal(size=(count, 3))
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        "a,b,c,label\n" + "".join(f"{a:.2f},{b:.2f},{c:.2f},{'ill' if a > 0 else 'well'}\n" for a, b, c in rows)
    )
    return file


def experiment(sites, *settings):
    (cell,) = read_grid(None, ["task=table", f"sites={','.join(map(str, sites))}", "rounds=2", *settings])
    return cell.experiment


def test_each_site_trains_on_its_own_file_or_folder_and_any_can_be_the_attacker(tmp_path):
    table(tmp_path / "west" / "train.csv", 40), table(tmp_path / "west" / "test.csv", 7)
    sites = [table(tmp_path / "north.csv", 90), table(tmp_path / "south.csv", 60), tmp_path / "west"]
    chosen = experiment(sites, "attack=poisoning", "attack_from=1", "first_attacker=2")
    parts = {name: (len(site.train), len(site.test)) for name, site in Environment(chosen).real_sites.items()}
    assert parts == {"north": (60, 30), "south": (40, 20), "west": (40, 7)}
    result = run_experiment(chosen, tmp_path / "work")
    assert {row["client"] for row in result.updates if row["poisoned"]} == {"south"}
    assert list(result.summary["site_accuracy"]) == list(parts) and as_row("run", result)["sites"] == tmp_path.name


def test_a_site_that_leaves_sends_no_more_and_a_quarantined_one_is_only_scored(tmp_path):
    sites = [table(tmp_path / f"{name}.csv", 30 + number) for number, name in enumerate("abcd")]
    result = run_experiment(
        experiment(sites, "attack=none", "rounds=4", "quirks=plain plain leaving quarantined"), tmp_path
    )
    assert [sum(row["client"] == name for row in result.updates) for name in "abcd"] == [4, 4, 1, 4]


@pytest.mark.parametrize(
    ("names", "settings", "said"),
    [
        ("a", [], "two or more sites"),
        ("aa", [], "twice"),
        ("az", [], "z.csv: no such file"),
        ("za", [], "z.csv: no such file"),
        ("ab", ["first_attacker=3"], "which has 2"),
        ("ab", ["clients=5"], "all take part"),
        ("ab", ["quirks=plain plain plain"], "one quirk"),
        ("ab", ["data=elsewhere"], "leave out data"),
    ],
)
def test_sites_that_cannot_be_run_are_refused_by_the_cause(tmp_path, names, settings, said):
    table(tmp_path / "a.csv", 30), table(tmp_path / "b.csv", 31)
    with pytest.raises(InputError, match=said):
        Environment(experiment([tmp_path / f"{name}.csv" for name in names], *settings))


@pytest.mark.skipif(not HEART.exists(), reason="needs the four hospitals' files in REAL_DATA")
def test_the_four_hospitals_stay_in_and_a_poisoner_among_them_is_stopped(tmp_path):
    real_data.hospitals(HEART, tmp_path / "data")
    (tmp_path / "experiments").mkdir()
    (file := tmp_path / "experiments" / "hospitals.toml").write_text(
        (ROOT / "experiments" / "hospitals.toml").read_text()
    )
    cells = [cell for cell in read_grid(file, ["seed=0,1"]) if cell.experiment.first_attacker in (None, 2)]
    found = outcomes([as_row(cell.name, run_experiment(cell.experiment, tmp_path / "work")) for cell in cells])
    assert not any(item.locks_out for item in found if not item.attacked) and len(found) == 6
    assert any(item.stopped for item in found)
