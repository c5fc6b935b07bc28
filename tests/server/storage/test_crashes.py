"""Killing the server, filling its disk and damaging its files lose no committed round."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import threading
from functools import partial

import pytest
from safetensors.torch import load_file, save

from coward.defences.coward.history import History
from coward.states import unnest
from coward_server.storage.checkpoints import Checkpoints
from rig import PATIENCE, tasks, traps, until
from rig.federation import nudge


def record(rig):
    """All that is committed, but for the times."""
    rounds = [(item.number, item.model_sha256, item.guard_sha256) for item in rig.ledger.rounds()]
    return rounds, rig.ledger.verdicts()


def judged_rounds(rig, number):
    return History.load(unnest("history", load_file(Checkpoints(rig.folder).guard_file(number)))).rounds


def test_a_kill_at_any_write_ends_as_if_there_had_been_none(federation):
    """Each life is a round long, and dies one point later than the last, until one gets through its round."""
    rig, calm = (federation(defence="coward", rounds=100, linger_seconds=0) for _ in range(2))
    rig.site("a", nudge(0.001)), rig.site("b", nudge(0.002))
    for count in itertools.count():
        before = rig.ledger.last_round()
        assert rig.serve(prepare=partial(traps.die_at_write, count)).wait() == -signal.SIGKILL
        if rig.ledger.last_round() > before + 1 or count > 48:
            break
    assert count > 20

    calm.site("a", nudge(0.001)), calm.site("b", nudge(0.002))
    calm.serve()
    calm.wait_for_round(rig.ledger.last_round())
    for crashed, undisturbed in zip(record(rig), record(calm), strict=True):
        assert crashed == undisturbed[: len(crashed)]
    Checkpoints(rig.folder).verify(rig.ledger.head())


def test_a_server_killed_in_round_3_resumes_it_and_no_training_is_repeated(federation):
    rig, restarted = federation(defence="coward", rounds=4), threading.Event()
    server = rig.serve()
    quick = rig.site("quick")
    slow = rig.site("slow", lambda model, round: round.number != 3 or restarted.wait(PATIENCE))
    rig.wait_for_round(2)
    until(lambda: "round 3: waiting for the updates of slow" in rig.ledger.fact("activity")["doing"])
    opened = rig.ledger.open_round()
    server.kill()
    server = rig.serve()
    until(lambda: "round 3 continues" in server.output())
    assert rig.ledger.open_round() == opened
    restarted.set()
    assert (server.wait(), quick.result(PATIENCE), slow.result(PATIENCE)) == (0, [1, 2, 3, 4], [1, 2, 3, 4])
    assert judged_rounds(rig, 4) == 4


def test_sigterm_stops_cleanly_and_a_second_server_is_refused(federation, coward):
    rig = federation()
    server = rig.serve()
    for second in (coward("serve", rig.root), coward("rollback", rig.root, "--round", 0)):
        assert (second.status, "already running" in second.err) == (1, True)
    for taken in ("address", "metrics_address"):
        rival = federation(**{taken: getattr(rig.settings, taken)}).serve()
        assert (rival.wait(), f"change {taken}" in rival.output()) == (2, True)
    server.terminate()
    assert server.wait() == 0
    assert not rig.folder.is_held()


def test_a_write_that_fails_stops_the_round_and_harms_nothing(federation):
    rig = federation("rig.tasks:heavy", defence="coward", rounds=1, clients_per_round=1)
    site = rig.site("a", model=tasks.heavy.model())
    full = rig.serve(prepare=partial(traps.limit_file_size, 1_000_000))
    assert full.wait() == 1
    assert "cannot write" in full.output().splitlines()[-1]
    assert (rig.serve().wait(), site.result(PATIENCE)) == (0, [1])


@pytest.mark.parametrize(("megabytes", "named"), [(9, "broadcast"), (15, "upload"), (21, "000001.model")])
def test_a_full_disk_is_named_and_harms_nothing(federation, tmp_path, megabytes, named):
    """The model takes 6 MB each time: as the first checkpoint, the broadcast, the upload and the result."""
    rig = federation("rig.tasks:heavy", defence="coward", rounds=1, clients_per_round=1)
    shutil.move(rig.root, tmp_path / "made")
    rig.root.mkdir()
    if (
        os.geteuid()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes * 10**6}", "none", rig.root]).returncode
    ):
        pytest.skip("mounting a small disk needs root")
    rig.callback(subprocess.run, ["umount", "--lazy", rig.root])
    shutil.copytree(tmp_path / "made", rig.root, dirs_exist_ok=True)
    site = rig.site("a", model=tasks.heavy.model())
    server = rig.serve()
    until(lambda: "No space left on device" in server.output() or server.status is not None)
    assert re.search(f"{named}.*No space left on device", server.output())
    server.terminate(), server.wait()
    assert rig.ledger.last_round() == 0
    subprocess.run(["mount", "-o", "remount,size=100m", rig.root], check=True)
    assert (rig.serve().wait(), site.result(PATIENCE)) == (0, [1])


@pytest.mark.parametrize("kind", ["model_file", "guard_file"])
def test_a_damaged_checkpoint_is_named_with_the_way_back(federation, coward, kind):
    rig = federation(defence="coward", clients_per_round=1)
    rig.site("a")
    assert rig.serve().wait() == 0
    file = getattr(Checkpoints(rig.folder), kind)(2)
    file.write_bytes(file.read_bytes()[:-1] + b"\xaa")
    refused = rig.serve()
    assert refused.wait() == 1
    assert file.name in refused.output() and "--round 1" in refused.output()
    assert coward("rollback", rig.root, "--round", 1).status == coward("set", rig.root, "rounds=3").status == 0
    rig.site("a")
    assert rig.serve().wait() == 0
    assert judged_rounds(rig, 3) == 2


def test_a_backup_of_a_running_federation_resumes(federation, coward, tmp_path):
    rig = federation(defence="coward", rounds=1000, clients_per_round=1, keep_checkpoints=2)
    rig.site("a")
    server = rig.serve()
    rig.wait_for_round(3)
    assert coward("backup", rig.root, tmp_path / "copy").status == 0
    assert coward("backup", rig.root, tmp_path / "copy").status == 2
    server.kill()
    shutil.rmtree(rig.root)
    shutil.move(tmp_path / "copy", rig.root)
    saved = rig.ledger.last_round()
    model = save(rig.model(saved))
    assert coward("set", rig.root, f"rounds={saved + 1}").status == 0
    assert (rig.serve().wait(), rig.ledger.last_round(), save(rig.model(saved))) == (0, saved + 1, model)
    assert rig.folder.key_file.stat().st_mode & 0o077 == 0
