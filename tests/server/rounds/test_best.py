"""The best round, stopping on a plateau, and what pruning leaves."""

import json
from threading import Thread

import numpy as np
import pytest

from coward_client import connect
from coward_server.rounds.best import find_best, most_sites_prefer
from coward_server.storage.checkpoints import Checkpoints
from rig import tasks
from rig.federation import nudge
from rig.history import invent_history


def reporting(rig, name, losses):
    """`losses` are those of the models of rounds 0, 1, 2 and so on."""

    def run(invite):
        with connect(invite) as federation:
            for round in federation.rounds(model := tasks.small()):
                nudge(0.001)(model, round)
                round.submit(loss=losses[round.number - 1])

    Thread(target=run, args=(rig.invite(name),), daemon=True).start()


def test_the_sites_choose_the_best_round_whatever_one_says_and_a_plateau_ends_the_run(federation, coward):
    rig, honest = federation(clients_per_round=3, rounds=20, patience=4, keep_checkpoints=1), [9, 5, 2, 3, 4, *[6] * 9]
    reporting(rig, "a", honest), reporting(rig, "b", [10 * loss for loss in honest])
    reporting(rig, "liar", [1e6, 1e6, 1e6, 1e6, -1e6, *[0] * 9])
    assert rig.serve().wait() == 0
    status = json.loads(coward("status", rig.root, "--json").out)
    assert (status["best_round"], status["round"], status["finished"]) == (2, 7, True) and "--round best" in status[
        "next"
    ]
    assert Checkpoints(rig.folder).kept() == [0, 2, 7]
    assert "round 2 " in coward("export", rig.root, rig.home / "best.safetensors", "--round", "best").out
    assert "nearest are 2 and 7" in coward("export", rig.root, rig.home / "gone.safetensors", "--round", 5).err


@pytest.mark.parametrize("claim", [-1e9, 0.55, 1e9])
def test_one_site_cannot_overrule_the_others(claim):
    better, worse = {"a": 0.1, "b": 1.0}, {"a": 0.2, "b": 1.1}
    assert most_sites_prefer(better | {"x": claim}, worse | {"x": 0.5})
    assert not most_sites_prefer(worse | {"x": claim}, better | {"x": 0.5})


def test_the_best_round_never_holds_a_withdrawn_sites_updates_and_the_advised_round_is_kept(
    federation, coward, tmp_path
):
    np.savez(tmp_path / "held-out.npz", x=np.random.default_rng(0).random((20, 8, 8)), y=np.arange(20) % 10)
    rig = federation(
        defence="coward", rounds=2, clients_per_round=3, keep_checkpoints=1, validation_data=tmp_path / "held-out.npz"
    )

    def serve(names, rounds):
        coward("set", rig.root, f"rounds={rounds}", f"clients_per_round={len(names)}")
        for name in names:
            rig.site(name, nudge(0.001))
        assert rig.serve().wait() == 0
        return json.loads(coward("status", rig.root, "--json").out)

    serve("abc", 2), serve("abcx", 5)
    coward("quarantine", rig.root, "x")
    assert json.loads(coward("status", rig.root, "--json").out)["advice"]["roll_back_to"] == 2
    assert serve("abc", 6)["advice"]["roll_back_to"] == 2 and 2 in Checkpoints(rig.folder).kept()
    coward("withdraw", rig.root, "x")
    assert (best := json.loads(coward("status", rig.root, "--json").out)["best_round"]) in (1, 2)
    assert coward("rollback", rig.root, "--round", best).status == 0
    sites = {site["name"]: site for site in json.loads(coward("status", rig.root, "--json").out)["sites"]}
    assert [(sites[name]["outcomes"]["accepted"], sites[name]["in_model"]) for name in "ax"] == [(best, best), (0, 0)]


def test_nothing_is_pruned_under_a_reader(federation):
    rig = federation(clients_per_round=1, rounds=3, keep_checkpoints=1)
    rig.site("a")
    with Checkpoints(rig.folder).reading():
        assert rig.serve().wait() == 0
    assert Checkpoints(rig.folder).kept() == [0, 1, 2, 3]


def test_the_best_round_is_one_that_finds_a_rare_class(federation):
    rig = federation(rounds=2)
    invent_history(rig.folder, 2, 1)
    Checkpoints(rig.folder).model_file(1).hardlink_to(Checkpoints(rig.folder).model_file(0))
    for number, accuracy, balanced in ((1, 0.85, 0.78), (2, 0.96, 0.6)):
        metrics = json.dumps({"accuracy": accuracy, "balanced_accuracy": balanced})
        rig.ledger.change("UPDATE rounds SET accuracy = ?, metrics = ? WHERE number = ?", accuracy, metrics, number)
    rig.ledger.set_fact("best", None)
    assert find_best(rig.folder).round == 1


def test_on_other_validation_data_the_best_starts_afresh(federation, coward, tmp_path):
    images = np.random.default_rng(0).random((20, 8, 8))
    np.savez(file := tmp_path / "held-out.npz", x=images, y=np.arange(20) % 10)
    rig, found = federation(clients_per_round=1, validation_data=file), []
    for rounds in (2, 3, 4):
        if rounds == 4:
            np.savez(file, x=images, y=np.arange(20) // 2)
        coward("set", rig.root, f"rounds={rounds}")
        rig.site("a", nudge(0))
        assert rig.serve().wait() == 0
        found.append(json.loads(coward("status", rig.root, "--json").out)["best_round"])
    assert found == [1, 1, 4]


def test_the_server_gives_no_figure_for_a_model_whose_local_layers_it_lacks(federation, coward, tmp_path):
    np.savez(file := tmp_path / "held-out.npz", x=np.zeros((20, 8, 8)), y=np.arange(20) % 10)
    rig = federation(clients_per_round=1, validation_data=file, local_layers="batch-norm")
    rig.site("a", loss=0.7)
    assert rig.serve().wait() == 0
    status = json.loads(coward("status", rig.root, "--json").out)
    assert (status["accuracy"], status["metrics"]) == (None, {}) and "0.700" in status["learning"]
    assert "accuracy" not in coward("export", rig.root, rig.home / "model.safetensors").out


def test_after_a_rollback_the_undone_rounds_are_pruned_first(federation, coward):
    rig = federation(clients_per_round=1, rounds=5, keep_checkpoints=3)
    for command in (["status", rig.root], ["rollback", rig.root, "--round", 3]):
        coward(*command), coward("set", rig.root, f"rounds={max(5, rig.ledger.last_round() + 1)}")
        rig.site("a")
        assert rig.serve().wait() == 0
    assert Checkpoints(rig.folder).kept() == [0, 3, 6]
