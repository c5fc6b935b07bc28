"""Each site's class mix, from its own loop to the exported model."""

import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from coward import InputError
from coward_client import connect
from coward_proto import federation_pb2 as pb
from coward_server.rounds.class_mix import checked
from coward_server.storage.folder import Folder
from rig import PATIENCE, tasks

COUNTS = {"a": [89] + [0] * 8 + [1], "b": [49] + [0] * 8 + [41]}


def odds(state, first):
    """Of the first class against the last, beyond those of the `first` model."""
    change = state["4.bias"] - first["4.bias"]
    return pytest.approx(math.exp(change[0] - change[9]), rel=1e-3)


@pytest.mark.parametrize(("prior", "sites", "exported"), [("site", [45, 50 / 42], 70 / 22), ("none", [1, 1], 1)])
def test_sites_train_with_their_own_mix_and_the_export_has_the_federations(federation, coward, prior, sites, exported):
    rig, seen = federation(rounds=1, training__class_prior=prior), {}

    def noting(name):
        return lambda model, round: seen.update({name: {"4.bias": model[4].bias.detach().clone()}})

    saved, file = rig.home / "saved.safetensors", rig.home / "model.safetensors"
    joined = [
        rig.site(name, noting(name), class_counts=counts, save=saved.with_stem(name)) for name, counts in COUNTS.items()
    ]
    assert rig.serve().wait() == 0 and [site.result(PATIENCE) for site in joined] == [[1]] * 2
    first = rig.model(0)
    assert [odds(seen[name], first) for name in COUNTS] == sites and odds(rig.model(1), first) == 1
    assert coward("export", rig.root, file).status == 0
    assert odds(load_file(file), first) == exported and odds(load_file(saved.with_stem("a")), first) == exported


def test_a_withdrawn_sites_mix_leaves_with_it_and_a_loop_without_counts_has_its_own_in_the_model(federation, coward):
    rig = federation(defence="coward", rounds=1, clients_per_round=3)
    joined = [rig.site(name, class_counts=COUNTS.get(name)) for name in "abc"]
    assert rig.serve().wait() == 0 and all(site.result(PATIENCE) for site in joined)
    coward("withdraw", rig.root, "b")
    first, *_, last = rig.ledger.head().class_offsets["4.bias"]
    assert first - last == pytest.approx(math.log(45) / 2, rel=1e-3)


def test_join_keeps_its_mix_and_says_that_the_shares_leave(federation):
    rig = federation(rounds=1, clients_per_round=1)
    np.savez(rig.home / "images.npz", x=np.zeros((30, 8, 8)), y=[0] * 29 + [9])
    server, site = rig.serve(), rig.join("a")
    assert (site.wait(), server.wait()) == (0, 0) and "each class's share" in site.output()
    assert rig.ledger.class_shares()["a"] == pytest.approx([30 / 40, *[1 / 40] * 8, 2 / 40])


def test_a_stored_federation_goes_on_with_plain_training(stored):
    assert Folder.open(stored / "federation").settings().training.class_prior == "none"


def test_counts_that_do_not_fit_the_classes_are_refused_before_the_first_round(federation):
    rig = federation()
    rig.serve()
    with connect(rig.invite("a")) as joined:
        for counts in ([1, 2], [0] * 10, [-1] + [5] * 9, [math.nan] * 10, {"cat": 3}, 7, torch.ones(10, 2)):
            with pytest.raises(InputError, match="a count for each of the 10 classes"):
                next(joined.rounds(tasks.small(), class_counts=counts))


@pytest.mark.parametrize("shares", [[], [1], [math.nan, 1], [-1, 2], [math.inf, 0]])
def test_shares_that_make_no_sense_are_dropped(shares):
    assert checked(pb.UploadStart(class_shares=shares), 2) is None
