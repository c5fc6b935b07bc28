"""A site's ordinary life: starting, restarting, training for long, and leaving."""

import subprocess
import sys
import threading
import time

import pytest
import torch

from coward import CowardError, InputError
from coward_proto import KEEPALIVE_SECONDS
from rig import PATIENCE, free_address, programs, tasks, until


def test_join_waits_for_the_server_follows_its_recipe_and_exits_0(federation):
    rig = federation(training__rate=0, training__weight_decay=0)
    sites = [rig.join(name) for name in "ab"]
    until(lambda: all("cannot reach the server" in site.output() for site in sites))
    assert [process.wait() for process in (rig.serve(), *sites)] == [0, 0, 0]
    assert torch.equal(rig.model(2)["4.weight"], rig.model(0)["4.weight"])
    assert rig.model(2)["1.num_batches_tracked"] == 2 * 2 * 3  # rounds, epochs, and 20 images in batches of 8


def test_a_site_that_restarts_with_the_same_invite_gets_its_work_again(federation):
    rig = federation(clients_per_round=1)
    rig.serve()
    first = rig.raw("a")
    first.work(), first.close()
    assert rig.site("a").result(PATIENCE) == [1, 2]


def test_of_two_processes_with_one_invite_the_older_is_told_why_it_stops(federation):
    rig = federation()
    rig.serve()
    older = rig.site("a")
    until(lambda: rig.metric("coward_clients_connected") == [1])
    newer = rig.site("a")
    with pytest.raises(CowardError, match="another process has joined as a"):
        older.result(PATIENCE)
    rig.site("b")
    assert newer.result(PATIENCE) == [1, 2]


def test_data_loader_workers_run_beside_the_channel(federation):
    rig = federation("rig.tasks:heavy", rounds=3, clients_per_round=1)
    rig.serve()
    command = [sys.executable, "-m", "rig.counting_site", rig.invite("a")]
    site = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (site.returncode, site.stdout.count("trained")) == (0, 3), site.stderr


def test_another_model_is_refused_before_a_round_waits_for_it(federation):
    rig = federation()
    rig.serve()
    with pytest.raises(InputError, match=r"not the federation's.*has shape"):
        rig.site("a", model=tasks.small(width=4)).result(PATIENCE)


def test_two_sites_through_one_proxy_keep_their_names_past_its_idle_limit(federation):
    rig = federation("rig.tasks:heavy", rounds=1, listen=free_address())
    rig.enter_context(programs.nginx(rig, "client_max_body_size 0; grpc_read_timeout 1s;"))
    rig.serve()
    sites = [rig.site(name, lambda model, round: time.sleep(4), model=tasks.heavy.model()) for name in "ab"]
    assert [site.result(PATIENCE) for site in sites] == [[1], [1]]
    assert rig.outcomes(1) == {"a": "accepted", "b": "accepted"}
    assert "timed out" in (rig.home / "nginx.log").read_text()


@pytest.mark.slow
def test_training_that_outlasts_many_keepalives_still_counts_on_one_connection(federation, caplog):
    rig = federation(rounds=1, clients_per_round=1)
    rig.serve()
    assert rig.site("a", lambda model, round: threading.Event().wait(6 * KEEPALIVE_SECONDS)).result(300) == [1]
    assert rig.outcomes(1) == {"a": "accepted"}
    assert not caplog.records
