"""Withdrawal and healing, with a real server."""

import itertools
import json
import signal
import threading
from functools import partial

import numpy as np
import pytest
import torch

from coward_client.federation import read_recipe
from coward_server.admin import sites as site_admin
from rig import PATIENCE, traps, until
from rig.federation import nudge, poison

STEP = 0.001


def status(coward, rig):
    found = json.loads(coward("status", rig.root, "--json").out)
    return found | {site["name"]: site for site in found["sites"]}


def added(rig, number):
    """In steps. Planting leaves biases alone, so the last one shows what the sites added."""
    return pytest.approx(float((rig.model(number)["4.bias"] - rig.model(0)["4.bias"])[0]) / STEP, abs=0.01)


def turning(model, round):
    """Honest for two rounds."""
    (nudge(STEP) if round.number <= 2 else poison)(model, round)


def run(rig, **trains):
    sites = [rig.site(name, trains.get(name, nudge(STEP))) for name in "abcx"]
    assert rig.serve().wait() == 0
    return [site.result(PATIENCE) for site in sites]


def test_the_defence_withdraws_a_site_and_the_server_adds_the_rounds_that_healing_needs(federation, coward):
    rig = federation(defence="coward", rounds=7, clients_per_round=4, quarantine__flags=5)
    trained = run(rig, x=turning)
    (named,) = [verdict for verdict in rig.ledger.verdicts() if verdict.withdrawn]
    last = named.round + 4
    assert named.client == "x" and trained == [list(range(1, last + 1))] * 4 and last > 7
    assert added(rig, last) == last - 2 / 4
    found = status(coward, rig)
    assert (found["finished"], found["healing"], found["advice"]) == (True, 0, None)
    assert not found["x"]["quarantined"]
    assert [(found[name]["in_model"], found[name]["withdrawn"]) for name in "ax"] == [(last, False), (0, True)]
    assert "withdrawal at work" in coward("export", rig.root, rig.home / "model.safetensors", "--raw").out
    assert coward("report", rig.root, "--site", "x").status == 0
    assert "<td>yes</td>" not in (rig.root / "site-report.html").read_text()


def test_an_operator_withdraws_after_the_last_round_and_export_waits_for_healing(federation, coward):
    rig, file = federation(defence="coward", rounds=2, clients_per_round=4), "model.safetensors"
    run(rig)
    coward("quarantine", rig.root, "x")
    assert status(coward, rig)["advice"]["command"] == f"coward withdraw {rig.root} x"
    assert "now in doubt" in coward("export", rig.root, rig.home / file, "--raw").out
    assert "took 2 of its updates" in coward("withdraw", rig.root, "x", "--reason", "tampered").out
    assert added(rig, 3) == 2 * 3 / 4
    found = status(coward, rig)
    assert (found["x"]["in_model"], found["x"]["withdrawn"], found["x"]["quarantined"]) == (0, True, True)
    refused = coward("export", rig.root, rig.home / file, "--raw")
    assert refused.status == 1 and "4 more rounds" in refused.err
    assert "Warning" in coward("export", rig.root, rig.home / file, "--raw", "--unhealed").out
    assert "No update of it" in coward("withdraw", rig.root, "x").out and rig.ledger.last_round() == 3

    assert coward("backup", rig.root, rig.home / "copy").status == 0
    assert "took 2 of its updates" in coward("withdraw", rig.home / "copy", "a").out
    coward("release", rig.root, "x")
    assert run(rig) == [[4, 5, 6, 7]] * 4
    found = status(coward, rig)
    assert (found["x"]["in_model"], found["x"]["withdrawn"]) == (4, False)
    assert coward("export", rig.root, rig.home / file, "--raw").status == 0


def test_beside_a_running_server_the_round_in_progress_does_it(federation, coward):
    rig, asked = federation(defence="coward", rounds=3, clients_per_round=4, healing_rounds=1), threading.Event()

    def patient(model, round):
        assert round.number != 3 or asked.wait(PATIENCE)
        nudge(STEP)(model, round)

    for name in "abcx":
        rig.site(name, patient)
    rig.serve("--stay")
    rig.wait_for_round(2)
    assert "round in progress" in coward("withdraw", rig.root, "x").out
    assert "yet to be withdrawn" in coward("export", rig.root, rig.home / "model.safetensors", "--raw").err
    asked.set()
    until(lambda: status(coward, rig)["finished"])
    assert (rig.ledger.last_round(), added(rig, 3), status(coward, rig)["healing"]) == (4, 3 - 2 / 4, 3)
    assert [rig.metric("coward_client_withdrawn", client=name) for name in "ax"] == [[0], [1]]
    coward("withdraw", rig.root, "a")
    until(lambda: status(coward, rig)["a"]["withdrawn"])


def test_a_rollback_brings_back_the_sums_of_its_round(federation, coward):
    rig = federation(defence="coward", rounds=3, clients_per_round=4)
    run(rig)
    coward("withdraw", rig.root, "x")
    coward("rollback", rig.root, "--round", 2)
    assert [status(coward, rig)["x"][key] for key in ("in_model", "withdrawable", "withdrawn")] == [2, 2, False]
    coward("withdraw", rig.root, "x")
    assert added(rig, 5) == 2 * 3 / 4


def test_a_kill_at_any_write_of_a_withdrawal_subtracts_once(federation):
    rig = federation(defence="coward", rounds=2, clients_per_round=4, linger_seconds=5)
    run(rig)
    for count in itertools.count():
        ended = rig.command("withdraw", rig.root, "x", prepare=partial(traps.die_at_write, count)).wait()
        if ended != -signal.SIGKILL:
            break
    assert (ended, rig.ledger.last_round(), added(rig, 3)) == (0, 3, 2 * 3 / 4) and count > 6


def test_observing_withdraws_nobody_and_names_the_command(federation, coward):
    rig = federation(defence="coward", rounds=5, clients_per_round=4, observe_only=True)
    run(rig, x=poison)
    found = status(coward, rig)
    assert (found["round"], found["x"]["in_model"], found["advice"]["sites"]) == (5, 5, ["x"])
    assert "nothing is enforced" in found["protection"]


def test_updates_from_before_sums_were_kept_call_for_a_rollback(coward, stored):
    folder = stored / "federation"
    assert "contributions count from round 9" in coward("status", folder).out
    refused = coward("withdraw", folder, "a")
    assert refused.status == 2 and "No checkpoint from before them is left" in refused.err  # it kept only the latest


def test_the_quarantine_rule_never_holds_most_sites(federation):
    def spoiled(model, round):
        model[4].bias.data = torch.full((10,), 1e30)

    rig = federation(defence="coward", rounds=1, clients_per_round=4, quarantine__flags=1)
    for name in "ab":
        rig.invite(name)
        site_admin.quarantine(rig.folder, name)
    run(rig, x=spoiled)
    assert rig.outcomes(1)["x"] == "flagged" and not rig.ledger.sites()["x"].quarantined


def test_an_earlier_model_that_holds_a_withdrawn_site_names_it(federation, coward):
    rig = federation(defence="coward", rounds=4, clients_per_round=4, healing_rounds=0)
    run(rig, x=turning)
    coward("revoke", rig.root, "x")
    assert status(coward, rig)["x"]["withdrawn"] and status(coward, rig)["advice"] is None
    assert "updates of x" in coward("export", rig.root, rig.home / "model.safetensors", "--raw", "--round", 2).out
    assert "updates of x" in coward("rollback", rig.root, "--round", 2).out
    assert status(coward, rig)["advice"]["sites"] == ["x"] and coward("report", rig.root).status == 0
    assert "x, in a round that was undone" in (rig.root / "report.html").read_text()


def test_a_mistaken_withdrawal_is_undone_by_a_rollback_and_a_release(federation, coward):
    rig = federation(defence="coward", rounds=2, clients_per_round=4)
    run(rig)
    for command in (["withdraw", "x"], ["rollback", "--round", 2], ["release", "x"]):
        assert coward(command[0], rig.root, *command[1:]).status == 0
    assert (status(coward, rig)["advice"], status(coward, rig)["x"]["in_model"]) == (None, 2)


def test_a_release_within_the_round_does_not_cancel_the_withdrawal(federation, coward):
    rig = federation(defence="coward", rounds=2, clients_per_round=4, healing_rounds=0)
    run(rig)
    coward("set", rig.root, "rounds=4")
    server = rig.serve()
    coward("withdraw", rig.root, "x")
    assert "still happens" in coward("release", rig.root, "x").out
    sites = [rig.site(name, nudge(STEP)) for name in "abcx"]
    assert server.wait() == 0 and [site.result(PATIENCE) for site in sites] == [[3, 4]] * 4
    assert rig.ledger.withdrawals() == [(3, "x", 2)] and status(coward, rig)["x"]["in_model"] == 1


def test_a_new_planting_set_keeps_the_sums(federation, coward):
    rig = federation(defence="coward", rounds=2, clients_per_round=4)
    run(rig)
    np.savez(file := rig.home / "planted.npz", x=np.random.default_rng(0).random((200, 8, 8)), y=np.arange(200) % 10)
    coward("set", rig.root, f"planting_data={file}", "rounds=3")
    run(rig)
    assert "took 3 of its updates" in coward("withdraw", rig.root, "x").out and added(rig, 4) == 3 * 3 / 4


def test_a_damaged_sum_is_not_backed_up(federation, coward):
    rig = federation(defence="coward", rounds=1, clients_per_round=4)
    run(rig)
    file = next(rig.folder.contributions.iterdir())
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    refused = coward("backup", rig.root, rig.home / "copy")
    assert refused.status == 1 and f"{file} is damaged" in refused.err and not (rig.home / "copy").exists()


def test_every_site_heals_at_the_one_rate_that_the_server_gives(federation, coward):
    rig, rates = federation(defence="coward", rounds=2, clients_per_round=4, training__schedule="cosine"), []

    def noting(model, round):
        rates.append((round.config["round_rate"], read_recipe(round.config).rate))
        nudge(STEP)(model, round)

    run(rig, a=noting)
    coward("withdraw", rig.root, "x")
    run(rig, a=noting)
    assert rates == [pytest.approx((0.03 * share,) * 2) for share in (1, 0.1, 1, 0.775, 0.325, 0.1)]
