"""The rules of a round, with a real server and real connections."""

import socket
import threading
import time
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save

from coward_proto import federation_pb2 as pb
from coward_server.admin import sites as site_admin
from rig import PATIENCE, free_address, tasks, traps, until
from rig.federation import nudge, poison


def test_a_federation_averages_its_sites_and_everyone_exits_cleanly(federation):
    rig = federation(rounds=3)
    early = rig.site("a", nudge(0.1))  # before there is a server
    server = rig.serve()
    late = rig.site("b", nudge(0.3))
    assert (early.result(PATIENCE), late.result(PATIENCE), server.wait()) == ([1, 2, 3], [1, 2, 3], 0)
    torch.testing.assert_close(rig.model(3)["4.bias"], rig.model(0)["4.bias"] + 0.6)
    assert rig.outcomes(3) == {"a": "accepted", "b": "accepted"}


def test_an_awkward_model_crosses_the_wire_intact(federation):
    rig = federation("rig.tasks:awkward", defence="coward")
    models = [tasks.Awkward(), tasks.Awkward()]
    wrapped = [torch.nn.DataParallel(models[0]), torch.compile(models[1], backend="eager")]
    sites = [rig.site(name, model=model) for name, model in zip("ab", wrapped, strict=True)]
    assert rig.serve().wait() == 0
    assert [site.result(PATIENCE) for site in sites] == [[1, 2], [1, 2]]
    assert rig.outcomes(2) == {"a": "accepted", "b": "accepted"}
    assert all(model.third.weight is model.second.weight for model in models)
    final = rig.model(2)
    assert (final["first.weight"].dtype, final["second.weight"].dtype) == (torch.bfloat16, torch.float16)
    assert (final["norm.num_batches_tracked"].shape, final["steps"].tolist()) == ((), [2**60 + 1, 0])


def test_each_round_samples_from_the_connected_sites(federation):
    rig = federation(rounds=30, pace_seconds=0.05)
    sites = [rig.site(name) for name in "abcd"]
    assert rig.serve().wait() == 0
    assert all(len(rig.outcomes(number)) == 2 for number in range(1, 31))
    assert all(site.result(PATIENCE) for site in sites)


def test_the_server_says_for_whom_it_waits_and_then_starts_with_a_quorum(federation):
    rig = federation(rounds=1, clients_per_round=3, gather_seconds=0.5)
    rig.invite("b"), rig.invite("c"), rig.site("a")
    server = rig.serve()
    until(lambda: "waiting for a quorum of 2, with 1 here; absent: b, c" in server.output())
    assert rig.ledger.last_round() == 0
    rig.site("b")
    assert rig.outcomes(1) == {"a": "accepted", "b": "accepted"}


def test_a_site_that_dies_stalls_or_trickles_delays_nobody_past_the_deadline(federation):
    rig = federation(rounds=2, clients_per_round=4, quorum=1, deadline_seconds=2)
    rig.serve(prepare=partial(traps.hold_deadline_for, "honest"))
    trickles = threading.Event()
    rig.site("honest", lambda model, round: trickles.wait(PATIENCE))
    dead, stalled, trickling = (rig.raw(name).attend() for name in ("dead", "stalled", "trickling"))
    dead.assignment(), stalled.assignment(), dead.close()
    content = save(trickling.work())
    slowly = (trickles.set() or time.sleep(0.1) or content[at : at + 1] for at in range(len(content)))
    assert trickling.upload(slowly).status == pb.Receipt.STATUS_STALE
    assert rig.outcomes(1) == {"honest": "accepted", "dead": "missing", "stalled": "missing", "trickling": "missing"}


def test_submitting_to_a_closed_round_returns_normally(federation):
    rig = federation(rounds=1, quorum=1, deadline_seconds=1)
    server, training = rig.serve(prepare=partial(traps.hold_deadline_for, "quick")), threading.Event()
    rig.site("quick", lambda model, round: training.wait(PATIENCE))
    slow = rig.site("slow", lambda model, round: training.set() or until(lambda: server.status is not None))
    assert slow.result(PATIENCE) == [1]
    assert rig.outcomes(1) == {"quick": "accepted", "slow": "missing"}


def test_a_round_without_a_quorum_is_tried_again_and_no_site_trains_twice(federation):
    rig = federation(rounds=1, deadline_seconds=1)
    rig.serve()
    quick = rig.site("quick")
    slow = rig.site(
        "slow", lambda model, round: until(lambda: "retry" in [event.action for event in rig.ledger.events()])
    )
    assert (quick.result(PATIENCE), slow.result(PATIENCE)) == ([1], [1])
    assert rig.outcomes(1) == {"quick": "accepted", "slow": "accepted"}


def test_when_every_site_reports_no_examples_the_model_is_kept(federation):
    rig = federation(rounds=1, defence="coward")
    rig.site("a", examples=0), rig.site("b", examples=0)
    assert rig.serve().wait() == 0
    assert save(rig.model(1)) == save(rig.model(0))
    assert rig.outcomes(1) == {"a": "empty", "b": "empty"}


@pytest.mark.parametrize(("weighting", "moved"), [("equal", 0.5), ("examples", 0.75)])
def test_an_absurd_example_count_is_ignored_or_capped(federation, weighting, moved):
    rig = federation(rounds=1, weighting=weighting, max_examples=30)
    rig.site("modest", nudge(0), examples=10), rig.site("boastful", nudge(1), examples=2**64 - 1)
    assert rig.serve().wait() == 0
    torch.testing.assert_close(rig.model(1)["4.bias"], rig.model(0)["4.bias"] + moved)


def test_repeated_flags_lead_to_quarantine_until_release(federation):
    rules = {"quarantine__flags": 2, "defence_options__coward__without": "withdrawal"}  # which would spare it
    rig = federation(defence="coward", rounds=5, clients_per_round=4, **rules)
    released = threading.Event()

    def poisoning(model, round):
        poison(model, round)
        if round.number == 5:
            assert released.wait(PATIENCE)

    for name in "abc":
        rig.site(name, nudge(0.001))
    rig.site("x", poisoning)
    rig.serve()
    rig.wait_for_round(4)
    assert site_admin.release(rig.folder, "x")
    released.set()
    assert [rig.outcomes(number)["x"] for number in range(2, 5)] == ["flagged", "flagged", "quarantined"]
    assert rig.outcomes(5)["x"] == "flagged"
    in_quarantine = rig.ledger.verdicts(client="x", round=4)[0]
    assert in_quarantine.scores and not in_quarantine.aggregated


def test_observe_only_records_flags_and_excludes_nobody(federation):
    rig = federation(defence="coward", rounds=3, clients_per_round=4, observe_only=True, quarantine__flags=1)
    for name in "abc":
        rig.site(name, nudge(0.001))
    rig.site("x", poison)
    assert rig.serve().wait() == 0
    assert [(verdict.outcome, verdict.aggregated) for verdict in rig.ledger.verdicts(client="x")[1:]] == [
        ("flagged", True)
    ] * 2


def test_a_finished_run_is_extended_with_a_new_recipe_and_rolled_back(federation, coward):
    rig = federation(rounds=2, clients_per_round=1, keep_checkpoints=3)
    rig.site("a", nudge(1))
    assert rig.serve().wait() == 0
    assert coward("rollback", rig.root, "--round", 1, "--reason", "poisoned").status == 0
    file = rig.folder.settings_file
    file.write_text(file.read_text().replace("rounds = 2\n", "rounds = 3\n").replace("epochs = 2", "epochs = 7"))

    site = rig.site("a", lambda model, round: nudge(round.config["epochs"])(model, round))
    assert (rig.serve().wait(), site.result(PATIENCE)) == (0, [3])
    torch.testing.assert_close(rig.model(3)["4.bias"], rig.model(1)["4.bias"] + 7)
    assert [(verdict.round, verdict.undone) for verdict in rig.ledger.verdicts()] == [(1, False), (2, True), (3, False)]
    details = {event.detail for event in rig.ledger.events()}
    assert {"from round 2 to round 1: poisoned", "rounds: 2 -> 3", "training.epochs: 2 -> 7"} <= details


def test_without_its_images_the_papers_profile_plants_a_labelled_stand_in(federation, tmp_path):
    rig = federation(defence="coward-paper", rounds=1, clients_per_round=1, paper__images=50)
    rig.site("a")
    closed = f"http://{free_address()}"  # the download goes no further than this port
    environment = {"XDG_CACHE_HOME": str(tmp_path), "https_proxy": closed, "http_proxy": closed}
    assert rig.serve(environment=environment).wait() == 0
    assert "stand-in" in rig.ledger.fact("planting_set")
    assert list(rig.ledger.verdicts()[0].scores) == ["retention"]


def test_planting_data_is_used_and_named(federation, tmp_path):
    np.savez(tmp_path / "letters.npz", x=np.random.default_rng(0).random((40, 28, 28)), y=np.arange(40) % 26)
    rig = federation(defence="coward-paper", rounds=1, clients_per_round=1, planting_data=tmp_path / "letters.npz")
    rig.site("a")
    assert rig.serve().wait() == 0
    assert "letters.npz" in rig.ledger.fact("planting_set")


def test_a_slow_host_for_the_planting_set_does_not_keep_the_server_from_listening(federation, coward, tmp_path):
    rig = federation(defence="coward-paper")
    with socket.create_server(("127.0.0.1", 0)) as silent:  # the download goes no further than this port
        proxy = f"http://127.0.0.1:{silent.getsockname()[1]}"
        server = rig.serve(environment={"XDG_CACHE_HOME": str(tmp_path), "https_proxy": proxy, "http_proxy": proxy})
        assert coward("join", rig.invite("a"), "--check").status == 0 and "cannot download" not in server.output()


def test_a_round_waits_for_nobody_who_was_not_invited(federation):
    rig = federation(clients_per_round=10, gather_seconds=3600, rounds=3)
    sites = [rig.site(name) for name in "abcd"]
    assert rig.serve().wait() == 0 and [site.result(PATIENCE) for site in sites] == [[1, 2, 3]] * 4


@pytest.mark.parametrize("waits_for", ["sites", "updates"])
def test_lowering_the_rounds_ends_a_server_that_is_waiting(federation, coward, waits_for):
    rig = federation(clients_per_round=1, rounds=5, linger_seconds=0)
    rig.serve()
    (site := rig.raw("a")).upload(site.work())
    site.assignment()
    if waits_for == "sites":
        site.close()
        coward("revoke", rig.root, "a")
        until(lambda: "round 2: waiting for" in rig.server.output())
    coward("set", rig.root, "rounds=1")
    assert (rig.server.wait(), rig.ledger.last_round()) == (0, 1)
