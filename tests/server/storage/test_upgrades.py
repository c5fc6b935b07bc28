"""What an earlier release stored must open and resume. Never change `fixtures/format-1`; add a folder beside it.

Commit 7aafc2a wrote that folder. For its size, it has the models of rounds 6 to 8, and the guard of round 8 alone.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from safetensors.torch import load_file

from coward import Coward
from coward_lab.results import Result
from coward_proto.invite import Invite
from coward_server.admin.maintenance import change_settings
from coward_server.storage.folder import Folder
from rig import PATIENCE, ROOT, TESTS, free_address, tasks
from rig.federation import nudge

FIRST_RELEASE = "7aafc2a"


def reopened(stored):
    """The stored federation with two more rounds to run, and its invites, at an address that is free now."""
    folder, address = Folder.open(stored / "federation"), free_address()
    changes = [f"listen={address}", f"metrics_address={free_address()}", "rounds=10", "keep_checkpoints=0"]
    change_settings(folder, [*changes, "linger_seconds=60"])
    invites = {file.stem: file for file in sorted(stored.glob("*.invite"))}
    for file in invites.values():
        file.write_text(file.read_text().replace(Invite.read(file).address, address))
    return folder, invites


@pytest.fixture
def first_release(tmp_path):
    """The folders of that release's packages, from the repository's history."""
    packages = ["core", "proto", "server", "client", "lab", "cli"]
    try:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, *packages], cwd=ROOT)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and a clone whose history holds commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    return [tmp_path / package for package in packages]


def test_a_folder_and_its_invites_of_format_1_resume(federation, coward, stored):
    folder, invites = reopened(stored)
    expected = json.loads((stored / "verdicts.json").read_text())
    history = folder.ledger.rounds()
    rig = federation()
    server = rig.command("serve", folder.root)
    sites = [rig.site(name, nudge(0.001), invite=file) for name, file in invites.items()]

    assert (server.wait(), [site.result(PATIENCE) for site in sites]) == (0, [[9, 10]] * 4)
    assert "afresh" not in server.output()
    assert folder.ledger.rounds()[:-2] == history
    assert folder.ledger.head().defence_state == "active"
    verdicts = json.loads(coward("verdicts", folder.root, "--json").out)
    assert [{key: now[key] for key in then} for then, now in zip(expected, verdicts, strict=False)] == expected
    assert [verdict["outcome"] for verdict in verdicts if verdict["client"] == "d"][-1] == "quarantined"
    assert coward("export", folder.root, stored / "model.safetensors", "--round", 7).status == 0


def test_a_site_that_still_runs_the_first_release_takes_part(federation, stored, first_release):
    folder, invites = reopened(stored)
    rig = federation()
    server = rig.command("serve", folder.root)
    sites = [rig.site(name, nudge(0.001), invite=invites[name]) for name in "bcd"]
    np.savez(stored / "images.npz", x=np.random.default_rng(0).random((20, 8, 8)), y=np.arange(20) % 10)
    script = "import coward_client; print(coward_client.__file__); import coward_cli.__main__"
    arguments = ["join", invites["a"], "--data", stored / "images.npz", "--task", "rig.tasks:task", "--seed", "0"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*first_release, TESTS]))}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], env=environment, text=True, timeout=PATIENCE
    )

    assert any(printed.startswith(str(package)) for package in first_release)
    assert (server.wait(), [site.result(PATIENCE) for site in sites]) == (0, [[9, 10]] * 3)
    assert "afresh" not in server.output()
    # It trains on noise while the others only nudge their weights, so either verdict is fair.
    assert [item.round for item in folder.ledger.verdicts(client="a") if item.scores][-2:] == [9, 10]


def test_a_site_of_the_first_release_joins_a_new_federation_with_frozen_layers(federation, first_release):
    rig = federation("rig.tasks:frozen", update_bits=16, rounds=1)
    server, site = rig.serve(), rig.site("new", model=tasks.mostly_frozen())
    script = """import sys, coward_client; from rig import tasks; print(coward_client.__file__)
with coward_client.connect(sys.argv[1], save=sys.argv[2]) as federation:
    for round in federation.rounds(tasks.mostly_frozen()): round.submit()"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*first_release, TESTS]))}
    command = [sys.executable, "-c", script, rig.invite("old"), rig.home / "final.safetensors"]
    assert subprocess.check_output(command, env=environment, text=True, timeout=PATIENCE).startswith(
        str(first_release[3])
    )
    assert (server.wait(), site.result(PATIENCE), rig.outcomes(1)) == (0, [1], {"new": "accepted", "old": "accepted"})
    assert load_file(rig.home / "final.safetensors").keys() == tasks.mostly_frozen().state_dict().keys()


def test_a_guard_saved_in_the_middle_of_a_round_finishes_it_and_goes_on(stored):
    guard = Coward(tasks.small(2), input_shape=(1, 8, 8), num_classes=10, key=bytes(range(32)), device="cpu")
    guard.load_state_dict(load_file(stored / "guard.safetensors"))

    def returned(broadcast):
        """As in the seven rounds before."""
        moved = [name for name in broadcast if name.endswith(("weight", "bias"))]
        steps = {"a": 0.0010, "b": 0.0011, "c": 0.0012, "d": 0.0013}
        return {site: broadcast | {name: broadcast[name] + step for name in moved} for site, step in steps.items()}

    states = returned(guard.broadcast)
    states["d"]["4.weight"] = -3 * states["d"]["4.weight"]
    verdicts = guard.inspect(states)
    assert [site for site, verdict in verdicts.items() if verdict.flagged] == ["d"]
    verdicts = guard.inspect(returned(guard.plant(guard.aggregate(states, verdicts))))
    assert guard.condition == "active" and not any(verdicts[site].flagged for site in "abc")


def test_a_stored_simulation_counts_as_done_and_is_reported(coward, stored):
    out = stored / "simulation"
    before = (out / "result.json").read_bytes()
    assert coward("simulate", stored / "experiment.toml", "--out", out).status == 0
    assert (out / "result.json").read_bytes() == before and len(Result.read(out).updates) == 12
    assert coward("report", out).status == 0 and "data:image/png" in (out / "report.html").read_text()


def test_a_newer_format_is_refused_by_name(coward, stored):
    with closing(sqlite3.connect(stored / "federation" / "ledger.sqlite")) as ledger:
        ledger.execute("PRAGMA user_version = 99")
    for command in ("status", "serve"):
        ran = coward(command, stored / "federation")
        assert ran.status == 2 and "format version 99; upgrade Coward" in ran.err
