"""What a site has once the rounds are over: the shared model, its own, and the figures of both."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import torch
from safetensors.torch import load_file

import coward as library
from rig import until
from rig.clinics import patients, reversed_labels, saved, study


def test_each_site_compares_three_models_and_one_that_was_left_out_gets_its_own(federation, coward, tmp_path):
    sites = {"a": patients(0), "b": patients(1), "odd": reversed_labels(patients(2))}
    rig, join = study(federation, tmp_path, sites, rounds=20, compare="true", linger_seconds=0)
    coward("quarantine", rig.root, "odd")
    shared, own = tmp_path / "shared.safetensors", tmp_path / "own.safetensors"
    joined = [join(name, "--hold-out", 0.25) for name in "ab"]
    joined.append(join("odd", "--hold-out", 0.25, "--save", shared, "--save-own", own))
    rig.serve("--stay")
    assert [site.wait() for site in joined] == [0, 0, 0]

    status = json.loads(coward("status", rig.root, "--json").out)
    final = {site["name"]: site["final"] for site in status["sites"]}
    assert all(list(models) == ["alone", "shared", "own"] for models in final.values())
    assert final["odd"]["shared"]["accuracy"] < 0.3 and final["odd"]["own"]["accuracy"] > 0.7
    assert final["a"]["shared"]["accuracy"] > 0.75 and final["a"]["alone"]["examples"] == 60
    assert status["backwards"] == ["odd"] and status["next"].endswith("odd")
    low, high = final["odd"]["own"]["interval"]
    assert low < final["odd"]["own"]["accuracy"] < high < low + 0.25
    assert rig.metric("coward_client_final_accuracy_bound", client="odd", model="own") == [low, high]
    coward("report", rig.root), coward("report", rig.root, "--site", "odd")
    pages = [(rig.root / page).read_text() for page in ("report.html", "site-report.html")]
    for text in (joined[2].output(), coward("status", rig.root).out, *pages):
        assert f"{final['odd']['own']['accuracy']:.1%} ({100 * low:.0f} to {high:.0%})" in text

    fresh = saved(tmp_path / "fresh.csv", reversed_labels(patients(7)))
    assert library.load(own).evaluate(fresh)["accuracy"] > 0.7 > 0.3 > library.load(shared).evaluate(fresh)["accuracy"]


def test_without_compare_only_the_shared_model_is_reported_and_the_server_waits_for_that(federation, coward, tmp_path):
    rig, _ = study(federation, tmp_path, {"a": []}, linger_seconds=0)
    for seed, (part, count) in enumerate({"train": 200, "val": 50, "test": 70}.items()):
        saved(tmp_path / "a" / f"{part}.csv", patients(seed, count))
    shared, own = tmp_path / "shared.safetensors", tmp_path / "own.safetensors"
    site = rig.command("join", rig.invite("a"), "--data", tmp_path / "a", "--save", shared, "--save-own", own)
    assert (rig.serve().wait(), site.wait()) == (0, 0)
    (final,) = (site["final"] for site in json.loads(coward("status", rig.root, "--json").out)["sites"])
    measured = {file: library.load(file).evaluate(tmp_path / "a")["accuracy"] for file in (shared, own)}
    assert list(final) == ["shared"] and final["shared"]["accuracy"] == pytest.approx(measured[shared], abs=1e-4)
    assert f"own    on 70 held-out rows: accuracy {measured[own]:.1%}" in site.output()


def test_with_nothing_held_out_a_sites_own_model_differs_by_its_class_mix_alone(federation, tmp_path):
    rig, join = study(federation, tmp_path, {"a": patients(0, shift=2), "b": patients(1, shift=-2)})
    shared, own = tmp_path / "shared.safetensors", tmp_path / "own.safetensors"
    joined = [join("a", "--save", shared, "--save-own", own), join("b")]
    assert [process.wait() for process in (rig.serve(), *joined)] == [0, 0, 0] and "--hold-out" in joined[0].output()
    changes = {name: tensor - load_file(shared)[name] for name, tensor in load_file(own).items()}
    ill = sum(row["label"] == "ill" for row in patients(0, shift=2))
    bias, mix = changes.pop("classifier.bias"), torch.tensor(rig.ledger.head().class_offsets["classifier.bias"])
    assert float(((bias + mix)[0] - (bias + mix)[1]).exp()) == pytest.approx((ill + 1) / (241 - ill), rel=1e-3)
    assert not any(change.any() for change in changes.values())


def test_a_site_that_only_measures_ends_well_if_there_is_no_final_model(federation, coward, tmp_path):
    sites = {"a": patients(0), "b": patients(1)}
    rig, join = study(federation, tmp_path, sites, defence="coward", rounds=1000, healing_rounds=0, pace_seconds=0.5)
    joined = [join(name, "--hold-out", 0.25) for name in sites]
    rig.serve("--stay")
    rig.wait_for_round(1)
    coward("withdraw", rig.root, "b")
    until(lambda: rig.ledger.head().healing)
    coward("set", rig.root, "rounds=1")
    assert [site.wait() for site in joined] == [0, 0] and "was not measured here" in joined[0].output()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--hold-out", 25], "between 0 and 1"),
        (["--save-own", "own.pt"], "safetensors"),
        (["--save-own", "m.safetensors", "--save", "m.safetensors"], "a file of its own"),
    ],
)
def test_a_wrong_flag_is_refused_before_the_server_is_sought(federation, coward, flags, cause):
    ran = coward("join", federation().invite("a"), *flags)
    assert ran.status == 2 and cause in ran.err


def test_progress_shows_on_a_terminal_and_not_in_a_log(federation, tmp_path):
    rig, join = study(federation, tmp_path, {"a": patients(0), "b": patients(1)}, rounds=1)
    rig.serve()
    quiet, (screen, line), shown = join("b"), pty.openpty(), b""
    command = [sys.executable, "-m", "coward_cli", "join", rig.invite("a"), "--data", tmp_path / "a.csv"]
    with subprocess.Popen(command, stderr=line, env=os.environ | {"TERM": "xterm"}) as site, suppress(OSError):
        os.close(line)
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert (site.returncode, quiet.wait()) == (0, 0) and "\x1b" not in quiet.output()
    assert all(word in shown for word in (b"\x1b[", b"reading rows", b"receiving", b"training", b"sending"))


def test_a_model_that_is_backwards_at_most_sites_is_blamed_and_no_site_is(federation, coward, tmp_path):
    sites = {"right": patients(0)} | {name: reversed_labels(patients(seed)) for seed, name in enumerate("ab", 1)}
    rig, join = study(federation, tmp_path, sites, rounds=10)
    coward("quarantine", rig.root, "a"), coward("quarantine", rig.root, "b")
    joined = [join(name, "--hold-out", 0.25) for name in sites]
    assert [process.wait() for process in (rig.serve(), *joined)] == [0] * 4
    status = json.loads(coward("status", rig.root, "--json").out)
    assert all(site["final"]["shared"]["metrics"]["auc"] < 0.2 for site in status["sites"] if site["name"] != "right")
    assert status["backwards"] == [] and "reversed" not in coward("status", rig.root).out
