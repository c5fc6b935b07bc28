"""Wrong input gets one line and status 2. Files as people save them give the clean file's result."""

import json
import subprocess
import sys

import pytest

from coward_server.storage.folder import Folder


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("init new --task cifar11", "did you mean cifar10"),
        ("init new --task nowhere:task", "No module named 'nowhere'"),
        ("init new --task digits --set round=3", "did you mean rounds"),
        ("init new --task digits --set rounds=many", "rounds"),
        ("init new --task digits --set rounds", "KEY=VALUE"),
        ("init new --task digits --set model=resnet9", "did you mean"),
        ("init new --task digits --set address=0.0.0.0:1", "listen"),
        ("init new --task digits --set quorum=11", "clients_per_round"),
        ("init new --task digits --set training.rate=nan", "rate"),
        ("init new --task digits --set validation_data=gone", "no such file"),
        ("init new", "--task"),
        ("init federation --task digits", "already holds a federation"),
        ("init a.invite --task digits", "is a file"),
        ("serve nowhere", "not a federation's folder"),
        ("invite federation a --out again.invite", "already invited"),
        ("invite federation b --out a.invite", "already exists"),
        ("invite federation b --out federation/key", "already exists"),
        (f"invite federation {'n' * 65} --out b.invite", "1 to 64"),
        ("revoke federation nobody", "unknown site"),
        ("verdicts federation --round 4", "no round 4"),
        ("verdicts federation --round 0", "no round 0"),
        ("export federation federation/key", "part of the federation"),
        ("export federation model.safetensors --round 9", "no round 9"),
        ("rollback federation --round -1", "no round -1"),
        ("set federation task=mnist", "cannot change"),
        ("set federation defence=cowerd", "did you mean coward"),
        ("join gone.invite", "cannot read the invite"),
        ("join federation/federation.toml", "not a usable invite"),
        ("join a.invite --data gone", "no such file"),
        ("join a.invite --device gpu", "unknown device"),
        ("join a.invite --shard 3/2", "I/N"),
        ("demo --defence nothing", "unknown defence"),
        ("serv", "No such command"),
    ],
)
def test_wrong_input_gets_one_line_and_changes_nothing(federation, coward, monkeypatch, command, cause):
    rig = federation()
    monkeypatch.chdir(rig.home)
    rig.invite("a").rename("a.invite")
    before = contents(rig.home)
    ran = coward(*command.split())
    assert (ran.status, ran.err.count("\n"), cause in ran.err) == (2, 1, True), ran.err
    assert contents(rig.home) == before


@pytest.mark.parametrize(
    "resave", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "  \r\n"), lambda text: text.rstrip()]
)
def test_settings_survive_editors(federation, coward, resave):
    rig = federation()
    rig.folder.settings_file.write_bytes(resave(rig.folder.settings_file.read_text()).encode())
    assert rig.folder.settings() == rig.settings
    assert coward("set", rig.root, "rounds=9").status == 0
    assert Folder(rig.root).settings() == rig.settings.model_copy(update={"rounds": 9})


def test_a_key_typed_at_the_end_of_the_file_is_not_taken_for_one_of_the_last_table(federation, coward):
    rig = federation()
    rig.folder.settings_file.write_text(rig.folder.settings_file.read_text() + "quorum = 1\n")
    assert "move it above" in coward("status", rig.root).err


def test_quick_commands_do_not_import_torch(federation):
    rig = federation()
    commands = [["--help"], ["list"], ["status", str(rig.root)], ["invite", str(rig.root), "a", "--out", "-"]]
    script = f"from coward_cli.main import app; import sys; [app(c, standalone_mode=False) for c in {commands}]"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True)


def test_list_gives_the_five_tables(coward):
    listed = json.loads(coward("list", "--json").out)
    assert list(listed) == ["tasks", "attacks", "triggers", "defences", "signals"]
    assert {"coward", "coward-paper", "none"} <= set(listed["defences"])
