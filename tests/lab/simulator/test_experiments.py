"""The files under experiments/, and the results that the manual shows."""

import pytest

from coward.io.csv import load_rows
from coward_lab.report.manual import refreshed
from coward_lab.simulator.grid import read_grid
from rig import ROOT

FILES = pytest.mark.parametrize("file", sorted((ROOT / "experiments").glob("*.toml")), ids=lambda file: file.stem)
SHORTENED = [
    *("task=digits", "model=resnet8", "planting_data=noise", "images=200", "clients=12", "test_images=20"),
    *("seed=0", "alpha=0.5", "rounds=2", "attack_from=2", "warm_epochs=1", "warm_rounds=0", "training.epochs=1"),
    *("quirks=", "pretrain_on=", "initial_weights=", "data=", "label=", "image_size="),
    *("sites=", "first_attacker=", "sample=", "max_tokens=", "tune=", "attack_options.a3fl.passes=2"),
    *("attacker.images=32", "attacker.epochs=1", "defence_options.indicator.passes=1"),
    *("defence_options.coward-paper.passes=1", "defence_options.coward-paper.images=100"),
]


@FILES
def test_each_file_is_a_valid_grid_that_the_index_names(file):
    assert len(read_grid(file)) == len(read_grid(file, ["scale=paper"])) > 0
    assert f"`{file.stem}`" in "".join((ROOT / "docs" / page).read_text() for page in PAGES)


PAGES = ["paper.md", "privacy.md", "results.md", "scoreboard.md"]


@pytest.mark.slow
@FILES
def test_each_file_runs_in_a_shortened_form(coward, tmp_path, file):
    settings = [word for setting in SHORTENED for word in ("--set", setting)]
    assert coward("simulate", file, *settings, "--workers", 1, "--out", tmp_path).status == 0
    assert coward("report", tmp_path).status == 0
    assert len(load_rows(tmp_path / "report.csv")) == len(read_grid(file, SHORTENED))


@pytest.mark.parametrize("page", PAGES)
def test_the_manuals_tables_are_those_of_the_committed_results(page):
    assert refreshed(ROOT / "docs" / page) == (ROOT / "docs" / page).read_text(), "run make tables"
