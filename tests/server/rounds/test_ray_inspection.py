"""Inspection on a two-node Ray cluster, in network namespaces from which it can reach nothing else."""

import shlex
import tempfile

import pytest

from coward_server.admin import sites as site_admin
from rig import ROOT, until
from rig.machines import Machines

# The model notes each process that makes it, so that the test knows the workers.
TASK = """
import os
from coward import Task
from rig import tasks

def model():
    if "RAY_JOB_ID" in os.environ:
        open(f"{os.path.dirname(__file__)}/{os.getpid()}.worker", "w").close()
    return tasks.small()

task = Task(model, (1, 8, 8), list("0123456789"))
"""


def test_workers_give_the_same_verdicts_and_their_death_costs_no_round(federation, tmp_path, monkeypatch):
    (tmp_path / "noting.py").write_text(TASK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT / 'tests'}")
    settings = {"key": bytes(32), "defence": "coward", "rounds": 4, "clients_per_round": 4}
    here, spread = (
        federation("noting:task", **settings),
        federation("noting:task", **settings, ray_address="10.99.0.1:6379"),
    )
    for rig in (here, spread):
        for name in "abcd":
            site_admin.invite_to_file(rig.folder, name, rig.home / f"{name}.invite")
    kill = f"cd {tmp_path}; for file in *.worker; do kill -9 ${{file%.*}}; mv $file $file.killed; done"

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, Machines(tmp_path) as machines:
        start = f"RAY_TMPDIR={short} ray start --block --disable-usage-stats --object-store-memory 100000000"
        head, worker = machines.server, machines.site("worker")
        head.start(f"{start} --num-cpus 0 --head --node-ip-address 10.99.0.1 --include-dashboard false")
        worker.start(f"{start} --num-cpus 1 --address 10.99.0.1:6379 --node-ip-address 10.99.0.2")
        for rig, script in ((here, ""), (spread, shlex.quote(kill))):
            until(lambda: all("Ray runtime started" in machine.output() for machine in (head, worker)))
            server = head.start(f"RAY_TMPDIR={short} coward serve {rig.root}")
            head.run(f"python -m rig.ray_sites {rig.home} {script}")
            assert server.wait(60) == 0, head.output()

    assert list(tmp_path.glob("*.killed")) and list(tmp_path.glob("*.worker")), "a new worker took the dead one's place"
    assert "Ray failed" not in head.output()
    found, expected = spread.ledger.verdicts(), here.ledger.verdicts()
    assert [item.outcome for item in found] == [item.outcome for item in expected]
    assert [item.scores for item in found] == [pytest.approx(item.scores, abs=1e-3) for item in expected]
    assert len(found) == 16 and found[-1].outcome == "flagged"


SILENT_CLUSTER = """
from coward.defence import Defence, Method
from coward.integrations.ray import connected
from coward.integrations.ray_scoring import RayScorer
from rig import tasks

network = tasks.task.network("cpu")
defence = Defence(network.schema, Method())
broadcast = defence.plant(network.state())
for cores, build in ((0, lambda device: defence), (1, lambda device: 1 / 0)):
    with connected(None, cores=cores) as ray:
        scorer = RayScorer(ray, build, patience=60 * cores or 1)
        for _ in range(1 if cores else 3):
            scoring = scorer(defence)
            for name in "abc":
                scoring.submit(name, broadcast)
            assert scoring.evidence() == {name: defence.measure(name, broadcast) for name in "abc"}
"""


def test_with_no_worker_or_a_broken_one_the_round_is_scored_here(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, Machines(tmp_path) as machines:
        machines.server.run(f"RAY_TMPDIR={short} python -c {shlex.quote(SILENT_CLUSTER)}")
    assert machines.server.output().count("Ray failed") == 2 and "ZeroDivisionError" in machines.server.output()
    assert machines.server.output().count("Ray has not finished") == 2, "no more work piles up behind the first"
