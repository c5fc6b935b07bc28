"""Only shared tensors travel. The frozen base goes once, and layers may stay with their site."""

import pytest
from safetensors.torch import load_file

from coward_server.storage.checkpoints import Checkpoints
from rig import PATIENCE, tasks
from rig.federation import nudge

FROZEN = "rig.tasks:frozen"


def sent(rig):
    return rig.metric("coward_transfer_bytes_total", direction="sent")[0]


def test_the_base_is_sent_once_checked_and_cached(federation, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rig = federation(FROZEN, clients_per_round=1, defence="coward")
    rig.serve("--stay")
    base = Checkpoints(rig.folder).load(rig.ledger.head())["0.ballast"]
    for damaged, total in ((False, 4.2e6), (False, 4.3e6), (True, 8.4e6)):
        if damaged:
            next(tmp_path.glob("coward/bases/*.safetensors")).write_bytes(b"damaged")
        rig.site("a", model=tasks.mostly_frozen(), save=tmp_path / "final.safetensors").result(PATIENCE)
        assert total - 0.3e6 < sent(rig) < total and load_file(tmp_path / "final.safetensors")["0.ballast"].equal(base)
    assert not {"0.ballast", "0.weight"} & rig.model(2).keys()


def test_layers_unfrozen_between_restarts_train_and_earlier_rounds_still_export(federation, coward):
    rig = federation(FROZEN, clients_per_round=1, rounds=1, defence="coward")
    for number, environment in enumerate(({}, {"RIG_UNFROZEN": "1"}), 1):
        coward("set", rig.root, f"rounds={number}")
        rig.site("a", model=tasks.mostly_frozen())
        assert rig.serve(environment=environment).wait() == 0
        assert ("0.weight" in rig.model(number)) == bool(environment)
    for number in (1, 2):
        coward("export", rig.root, rig.home / f"{number}.safetensors", "--round", number, "--raw")
    first, second = (load_file(rig.home / f"{number}.safetensors") for number in (1, 2))
    assert first["0.ballast"].equal(second["0.ballast"]) and not first["0.weight"].equal(second["0.weight"])


def test_a_base_that_differs_from_its_digest_is_found_before_anyone_is_invited(federation, coward):
    rig = federation(FROZEN)
    with next(rig.folder.bases.iterdir()).open("r+b") as base:
        base.seek(-4, 2), base.write(b"evil")
    for ran in (coward("invite", rig.root, "a", "--out", "-"), coward("serve", rig.root)):
        assert ran.status == 1 and "differs from its digest; restore it" in ran.err


def test_a_damaged_part_of_the_base_is_fetched_again(federation, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rig = federation(FROZEN, clients_per_round=1)
    (tmp_path / "coward/bases").mkdir(parents=True)
    (tmp_path / "coward/bases" / f"{rig.ledger.head().base_sha256}.part").write_bytes(b"damaged" * 100)
    site = rig.site("a", model=tasks.mostly_frozen())
    assert (rig.serve().wait(), site.result(PATIENCE)) == (0, [1, 2])


@pytest.mark.parametrize("kept_in_the_cache", [False, True])
def test_local_layers_stay_with_their_site_across_a_restart_and_a_cleared_cache(
    federation, coward, tmp_path, monkeypatch, kept_in_the_cache
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    rig = federation(local_layers="batch-norm", rounds=1)
    for number in (1, 2):
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / f"cache-{number}"))
        if kept_in_the_cache and number == 2:  # as the last release did
            (tmp_path / "state").rename(cache)
        coward("set", rig.root, f"rounds={number}")
        sites = [
            rig.site(name, nudge(step), save=rig.home / f"{name}.safetensors")
            for name, step in {"a": 1, "b": 3}.items()
        ]
        assert (rig.serve().wait(), [site.result(PATIENCE) for site in sites]) == (0, [[number]] * 2)
    a, b = (load_file(rig.home / f"{name}.safetensors") for name in "ab")
    assert (a["1.bias"][0], b["1.bias"][0]) == (2, 6) and a["4.bias"].equal(b["4.bias"])
    assert not any(name.startswith("1.") for name in rig.model(2))
