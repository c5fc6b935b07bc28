"""What an earlier release stored must open and resume. Never change `fixtures/format-1`; add a folder beside it.

Commit 7aafc2a wrote that folder. For its size, it has the models of rounds 6 to 8, and the guard of round 8 alone.
Commit 77adf5b wrote the guard in `fixtures/format-3`, after four rounds of which `d` poisoned the last two.
"""

import json
import sqlite3
from contextlib import closing

import grpc
import pytest
import torch
from safetensors.torch import load_file

from coward import Coward
from coward_lab.results import Result
from coward_proto import federation_pb2 as pb
from coward_proto.invite import Invite
from coward_server.admin.maintenance import change_settings
from coward_server.storage.folder import Folder
from rig import PATIENCE, TESTS, free_address, tasks
from rig.federation import nudge


def reopened(stored):
    """The stored federation with two more rounds to run, and its invites, at an address that is free now."""
    folder, address = Folder.open(stored / "federation"), free_address()
    changes = [f"listen={address}", f"metrics_address={free_address()}", "rounds=10", "keep_checkpoints=0"]
    change_settings(folder, [*changes, "linger_seconds=60"])
    invites = {file.stem: file for file in sorted(stored.glob("*.invite"))}
    for file in invites.values():
        file.write_text(file.read_text().replace(Invite.read(file).address, address))
    return folder, invites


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


def test_a_site_of_the_first_release_is_told_to_upgrade(federation):
    rig = federation()
    rig.serve()
    site = rig.raw("old")
    with pytest.raises(grpc.RpcError) as refusal:
        site.stub.Describe(pb.DescribeRequest(protocol_version=1), **site.call)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert "upgrade Coward at this site" in refusal.value.details()


def test_a_guard_saved_in_the_middle_of_a_round_finishes_it_and_goes_on(stored):
    guard = Coward(tasks.small(2), input_shape=(1, 8, 8), num_classes=10, key=bytes(range(32)), device="cpu")
    guard.load_state_dict(load_file(stored / "guard.safetensors"))

    def returned(broadcast):
        """As in the seven rounds before."""
        moved = [name for name in broadcast if name.endswith(("weight", "bias"))]
        steps = {"a": 0.0010, "b": 0.0011, "c": 0.0012, "d": 0.0013}
        return {site: broadcast | {name: broadcast[name] + step for name in moved} for site, step in steps.items()}

    broadcast = guard.broadcast
    for _ in range(2):
        states = returned(broadcast)
        states["d"]["4.weight"][7, ::2] += 0.02
        verdicts = guard.inspect(states)
        broadcast = guard.plant(guard.aggregate(states, verdicts))
    assert guard.condition == "active" and [site for site, verdict in verdicts.items() if verdict.flagged] == ["d"]


def test_a_guard_of_format_3_keeps_its_sums_and_the_site_that_it_had_withdrawn_stays_out():
    guard = Coward(model := tasks.small(2), input_shape=(1, 8, 8), num_classes=10, key=bytes(range(32)), device="cpu")
    guard.load_state_dict(load_file(TESTS / "fixtures" / "format-3" / "guard.safetensors"))
    assert {site: item.updates for site, item in guard.sums.items()} == dict.fromkeys("abc", 4) and guard.healing
    broadcast = guard.plant(model.state_dict())
    states = {site: broadcast | {"4.weight": broadcast["4.weight"] + 1e-3 * torch.randn(10, 128)} for site in "abcd"}
    states["d"]["4.weight"][7, ::2] += 0.02
    verdicts = guard.inspect(states)
    assert [site for site, verdict in verdicts.items() if verdict.flagged] == ["d"]
    assert verdicts["d"].thresholds["combined"] == 0.5
    taken = broadcast["4.bias"] - guard.withdraw("a", broadcast)["4.bias"]
    assert taken.tolist() == pytest.approx([1e-3 * (2 / 4 + 2 / 3)] * 10, rel=1e-3)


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
