import pytest

from coward_lab.simulator.grid import read_grid
from rig.experiments import flags

GRID = """# a comment
rounds = 4
defence = ["none", "flame"]
defence_options.flame.noise = 0.01

[[case]]
seed = [1, 2]

[[case]]
attack = "pgd"
"""


def cells(tmp_path, content, *settings):
    (tmp_path / "grid.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_grid(tmp_path / "grid.toml", settings)


def test_lists_are_axes_and_cases_add_up(tmp_path):
    found = [cell.experiment for cell in cells(tmp_path, GRID)]
    assert [(each.defence, each.attack, each.seed, each.defence_options) for each in found] == [
        ("none", "vanilla", 1, {}),
        ("none", "vanilla", 2, {}),
        ("flame", "vanilla", 1, {"noise": 0.01}),
        ("flame", "vanilla", 2, {"noise": 0.01}),
        ("none", "pgd", 0, {}),
        ("flame", "pgd", 0, {"noise": 0.01}),
    ]


@pytest.mark.parametrize("typed", ["none,mars", "none, mars", "[none,mars]", '["none", "mars"]'])
def test_set_overrides_every_case_however_a_list_is_typed(tmp_path, typed):
    assert {cell.experiment.defence for cell in cells(tmp_path, GRID, f"defence={typed}")} == {"none", "mars"}


def test_a_file_with_a_byte_order_mark_crlf_and_trailing_spaces_is_the_same(tmp_path):
    assert cells(tmp_path, GRID.replace("\n", "  \r\n").encode("utf-8-sig")) == cells(tmp_path, GRID)


def test_paths_start_at_the_file(tmp_path):
    assert cells(tmp_path, 'data = "images"')[0].experiment.data == str(tmp_path / "images")


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("defence=none,flaem", "did you mean flame"),
        ("atack=pgd", "did you mean attack"),
        ("attack=vanilla,neurotoxine", "did you mean neurotoxin"),
        ("trigger=pixle", "did you mean pixel"),
        ("attack_options.radios=1", "unknown setting 'radios'"),
        ("defence_options.flam.noise=1", "did you mean flame"),
        ("training.epoch=1", "did you mean epochs"),
        ("attackers=1,5", "do not fit"),
        ("attackers=0.3", "whole number"),
        ("alpha=0", "alpha must be"),
        ("target=0,10", "target must be"),
        ("data=/no/such/place", "no such file"),
        ("attack=no_such_module:Attack", "cannot load"),
        ("rounds=[]", "empty list"),
    ],
)
def test_a_grid_is_checked_whole_before_any_cell_runs(coward, tmp_path, setting, said):
    ran = coward("simulate", *flags("defence=none", setting), "--ray", "off", "--out", tmp_path / "out")
    assert ran.status == 2 and said in ran.err and ran.err.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_grid_past_the_limit_is_refused_before_it_is_built(coward, tmp_path):
    axis = ",".join(map(str, range(1, 1001)))
    ran = coward("simulate", *flags(f"seed={axis}", f"rounds={axis}", f"alpha={axis}"), "--out", tmp_path)
    assert ran.status == 2 and "at most 10000 cells" in ran.err
