"""Changing settings beside a running server, and the rounds that wait for such a change."""

import json
import math
import threading

import pytest

from coward_client import connect
from rig import PATIENCE, tasks, until
from rig.federation import nudge


def status(coward, rig):
    return json.loads(coward("status", rig.root, "--json").out)


def test_status_and_events_show_what_is_in_force(federation, coward):
    rig = federation(observe_only="true", clients_per_round=1)
    rig.serve()
    with connect(rig.invite("a")) as site:
        rounds = site.rounds(tasks.small())
        first = next(rounds)
        said = coward("set", rig.root, "observe_only=false", "training.extra.mu=0.01", "server_step=0.5").out
        assert "training.extra.mu: null -> 0.01" in said and "after a restart" in said
        found = status(coward, rig)
        assert found["observe_only"] and found["waiting_settings"]["observe_only"] == "at the next round"
        assert "in force" not in [event.action for event in rig.ledger.events()]
        first.submit()
        assert next(rounds).config["extra"] == {"mu": 0.01}
    found = status(coward, rig)
    assert not found["observe_only"] and found["waiting_settings"] == {"server_step": "after a restart"}
    applied = {event.detail for event in rig.ledger.events() if event.action == "in force"}
    assert applied == {"observe_only: true -> false", "training.extra.mu: null -> 0.01"}


def test_a_diverged_round_names_its_cause_stops_asking_and_goes_on_with_a_new_rate(federation, coward):
    rig = federation(clients_per_round=1, rounds=1, training__rate=10)
    site = rig.site("a", lambda model, round: nudge(math.nan if round.config["rate"] > 1 else 0.01)(model, round))
    server = rig.serve()
    until(lambda: "not asking a again" in status(coward, rig)["activity"], pause=0.3)
    found = status(coward, rig)
    assert "NaN" in found["attention"][0] and found["sites"][0]["outcomes"]["refused"] == 3
    assert coward(*found["next"].split()[1:]).status == 0
    assert (server.wait(), site.result(PATIENCE)) == (0, [1] * 4)


def test_no_round_waits_out_its_deadline_for_a_quarantined_site(federation, coward):
    rig, over = federation(clients_per_round=3, rounds=1, deadline_seconds=100_000), threading.Event()
    rig.site("a"), rig.site("b"), rig.site("silent", lambda model, round: over.wait(PATIENCE))
    coward("quarantine", rig.root, "silent")
    rig.serve()
    assert rig.outcomes(1) == {"a": "accepted", "b": "accepted", "silent": "missing"}
    over.set()


def test_a_site_and_a_server_that_stay_take_up_a_run_that_is_extended(federation, coward):
    rig = federation(clients_per_round=1, rounds=1)
    rig.site("a", stay=True)
    server = rig.serve("--stay")
    until(lambda: "finished after round 1" in server.output())
    coward("set", rig.root, "rounds=2")
    assert rig.outcomes(2) == {"a": "accepted"}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("device=mps", "float64"), ("tune=head", "cannot change"), ("training.class_weights=[1,2]", "10 classes")],
)
def test_a_setting_that_cannot_work_is_refused_at_once(federation, coward, setting, cause):
    ran = coward("set", federation().root, setting)
    assert ran.status == 2 and cause in ran.err
