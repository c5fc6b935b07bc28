"""Ray runs in network namespaces, from which it can reach nothing else."""

import shlex
import tempfile
from pathlib import Path

import pytest

from rig import until
from rig.experiments import flags, results
from rig.machines import Machines

GRID = flags("defence=none,flame", "attack=vanilla,pgd")
SIMULATE = f"coward simulate {shlex.join(GRID)} --out out"


@pytest.fixture
def expected(coward, tmp_path):
    assert coward("simulate", *GRID, "--workers", 1, "--out", tmp_path / "plain").status == 0
    return results(tmp_path / "plain")


@pytest.fixture
def ray_folder():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # the path of a socket must be short
        yield Path(folder)


def test_a_grid_starts_ray_here_which_asks_no_cloud_about_itself(expected, tmp_path, ray_folder):
    with Machines(tmp_path) as machines:
        machines.server.run(f"RAY_TMPDIR={ray_folder} {SIMULATE} --workers 2")
    assert results(machines.server.home / "out") == expected
    assert (ray_folder / "ray/session_latest/logs/dashboard.log").read_text().count("check proxy URL") == 3


def test_a_grid_gives_the_same_results_on_two_nodes(expected, tmp_path, ray_folder):
    start = (
        f"RAY_TMPDIR={ray_folder} ray start --block --num-cpus 1 --disable-usage-stats --object-store-memory 100000000"
    )
    with Machines(tmp_path) as machines:
        head, worker = machines.server, machines.site("worker")
        head.start(f"{start} --head --node-ip-address 10.99.0.1 --include-dashboard false")
        worker.start(f"{start} --address 10.99.0.1:6379 --node-ip-address 10.99.0.2")
        until(lambda: all("Ray runtime started" in machine.output() for machine in (head, worker)))
        head.run(f"RAY_TMPDIR={ray_folder} {SIMULATE} --ray 10.99.0.1:6379")
        ran = "print(len({worker['NodeID'] for worker in ray.nodes() if worker['Alive']}), 'nodes')"
        head.run(f"RAY_TMPDIR={ray_folder} python -c \"import ray; ray.init('10.99.0.1:6379'); {ran}\"")
        assert "2 nodes" in head.output()
    assert len(expected) == 4 and results(head.home / "out") == expected
