"""What becomes of the model: evaluation at the sites, the final copy, and the clean export."""

import math

import pytest
import torch
from safetensors.torch import load_file

from coward_client import connect
from coward_server.rounds.evaluations import summarise
from rig import PATIENCE, tasks


def test_evaluations_reach_the_metrics_and_nonsense_is_dropped_without_a_verdict(federation, coward):
    rig = federation(clients_per_round=1, quorum=1, rounds=4)
    rig.serve()
    with connect(rig.invite("a")) as site:
        rounds = site.rounds(tasks.small())
        assert next(rounds).submit(loss=0.5, recall=[0.25, 7, math.nan, *[1] * 7])
        assert next(rounds).submit(loss=math.inf)
        assert rig.outcomes(2) == {"a": "accepted"}
        assert rig.metric("coward_client_loss", client="a") == [0.5]
        assert rig.metric("coward_class_recall") == [0.25, *[1] * 7]
        assert "loss 0.500 lowest recall: 0 25%" in " ".join(coward("status", rig.root).out.split())
        assert next(rounds).submit(loss=0.25, recall=[1, 1])
        rig.wait_for_round(3)
        assert (summarise(rig.ledger).loss, summarise(rig.ledger).recall) == (0.25, {})


@pytest.mark.parametrize("defence", ["none", "coward"])
def test_each_site_saves_the_model_that_export_writes(federation, coward, defence):
    rig, model = federation(defence=defence, observe_only=True), tasks.small()  # the first site would be withdrawn
    own = rig.site("a", model=model, save=rig.home / "a.safetensors")
    joined = rig.join("b", "--save", rig.home / "b.safetensors")
    assert (rig.serve().wait(), own.result(PATIENCE), joined.wait()) == (0, [1, 2], 0)
    assert coward("export", rig.root, rig.home / "export.safetensors").status == 0
    exported = load_file(rig.home / "export.safetensors")
    for state in (model.state_dict(), *(load_file(rig.home / f"{name}.safetensors") for name in "ab")):
        torch.testing.assert_close(dict(state), exported)
    assert exported["4.weight"].equal(rig.model(2)["4.weight"]) == (defence == "none")
    if defence == "none":
        torch.testing.assert_close(exported, rig.model(2))


def test_a_site_reports_its_own_metrics_and_missing_values(federation, coward):
    rig = federation(clients_per_round=1, rounds=3)
    rig.serve()
    with connect(rig.invite("a")) as site:
        rounds = site.rounds(tasks.small())
        assert next(rounds).submit(loss=1, recall=[None, *[0.5] * 9], metrics={"dice": 0.75, "f1": None})
        rig.wait_for_round(1)
        assert rig.metric("coward_client_metric", client="a") == [0.75] and len(rig.metric("coward_class_recall")) == 9
        assert next(rounds).submit(metrics={"dice": 0.5})
        rig.wait_for_round(2)
        assert "dice 0.500" in coward("status", rig.root).out


def test_what_a_users_defence_planted_is_not_denied(federation, coward):
    rig = federation(defence="rig.defences:Marking", clients_per_round=1, rounds=1)
    rig.site("a")
    assert rig.serve().wait() == 0
    assert (
        "rig.defences:Marking planted is still in the model"
        in coward("export", rig.root, rig.home / "m.safetensors").out
    )
