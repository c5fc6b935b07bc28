"""`join --epsilon`, through real processes."""

import json

import pytest
from opacus.accountants import RDPAccountant

from coward_client.federation import read_invite
from coward_client.state import privacy_file
from rig import hub, until
from rig.clinics import patients, study
from rig.steps import watched

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order")


def claims(coward, root):
    return {site["name"]: site["privacy"] for site in json.loads(coward("status", root, "--json").out)["sites"]}


def recomputed(steps):
    accountant = RDPAccountant()
    for step in steps:
        accountant.step(noise_multiplier=step["noise"], sample_rate=step["rate"])
    return accountant.get_epsilon(1e-5)


def test_the_steps_really_taken_stay_within_the_budget_through_kills_a_retried_round_and_a_second_study(
    federation, coward, tmp_path
):
    rig, join = study(
        federation, tmp_path, {"a": patients(0), "b": patients(1)}, rounds=6, linger_seconds=0, deadline_seconds=8
    )
    steps, options = watched(tmp_path, dies_at=20)
    join("b", "--stay")
    rig.serve("--stay")
    assert join("a", "--epsilon", 3, **options).wait() == -9  # in its third round
    assert (len(steps()), rig.ledger.last_round()) == (20, 2)

    steps, options = watched(tmp_path, pauses_at=10)
    site = join("a", "--epsilon", 3, "--stay", **options)
    until(lambda: len(steps()) == 30)
    until(lambda: "retry" in [event.action for event in rig.ledger.events() if "round 4" in event.detail])
    (tmp_path / "go-on").touch()
    until(lambda: len(steps()) > 36)
    rig.server.kill()
    assert coward("rollback", rig.root, "--round", 2).status == 0
    assert rig.serve().wait() == 0 and rig.ledger.last_round() == 6
    first = len(steps())
    assert first >= 6 * 8 + 4 + 8  # the rounds that count, and those that were lost
    claimed = claims(coward, rig.root)
    assert claimed["b"] is None and claimed["a"]["delta"] == 1e-5
    assert 2.7 < recomputed(steps()) <= claimed["a"]["epsilon"] <= 3

    second = rig.sibling(coward, "second", sample=tmp_path / "sample.csv", linger_seconds=0)
    assert rig.command("serve", second).wait() == 0
    assert len(steps()) == first and "the privacy budget is spent" in site.output()
    status = json.loads(coward("status", second, "--json").out)
    assert [item["outcomes"]["empty"] for item in status["sites"]] == [2, 0]
    assert claims(coward, second)["a"] == claimed["a"]

    site.kill()
    third = rig.sibling(coward, "third", sample=tmp_path / "sample.csv", other=second, linger_seconds=0)
    steps, options = watched(tmp_path)
    site = join("a", "--epsilon", 5, **options)
    assert (rig.command("serve", third).wait(), site.wait()) == (0, 0)
    assert len(steps()) > first + 8 and 4.5 < recomputed(steps()) <= claims(coward, third)["a"]["epsilon"] <= 5

    forgetful = join("a")
    assert forgetful.wait() == 2 and "give --epsilon again" in forgetful.output()


def test_a_private_site_sends_no_true_count_and_no_local_model_and_its_seed_does_not_give_the_noise(
    federation, coward, tmp_path
):
    models = []
    for _ in range(2):
        rig, join = study(federation, tmp_path, {"a": patients(0)}, rounds=1, compare="true", seed=0)
        site = join("a", "--epsilon", 0.5, "--seed", 1, "--hold-out", 0.25)
        assert (rig.serve().wait(), site.wait()) == (0, 0)
        (counts,) = json.loads(privacy_file(read_invite(rig.invite("a"))).read_text())["counts"].values()
        assert any(count != round(count) for count in counts)
        assert f"the count {round(sum(counts))}," in site.output()
        assert rig.ledger.class_shares()["a"] == pytest.approx([(n + 1) / (sum(counts) + 2) for n in counts], abs=0.01)
        (found,) = json.loads(coward("status", rig.root, "--json").out)["sites"]
        assert list(found["final"]) == ["shared"]
        coward("report", rig.root)
        for text in (coward("status", rig.root).out, (rig.root / "report.html").read_text()):
            assert "ε 0.50 of 0.5" in text and "as each site claims it" in text
        models.append(rig.model(1)["classifier.weight"] - rig.model(0)["classifier.weight"])
    assert (models[0] - models[1]).norm() > 0.5 * models[0].norm()


def test_private_honest_sites_stay_in_and_status_says_what_their_noise_costs(federation, coward, tmp_path):
    sites = {name: patients(seed) for seed, name in enumerate("abc")}
    rig, join = study(federation, tmp_path, sites, rounds=5, defence="coward")
    joined = [join("a", "--epsilon", 8), join("b", "--epsilon", 2), join("c")]
    assert [process.wait() for process in (rig.serve(), *joined)] == [0] * 4
    assert {verdict.outcome for verdict in rig.ledger.verdicts()} == {"accepted"}
    assert [claim and claim["budget"] for claim in claims(coward, rig.root).values()] == [8, 2, None]
    for ran in (coward("status", rig.root), coward("export", rig.root, tmp_path / "model.safetensors")):
        assert "2 sites claim privacy" in " ".join(ran.out.split())


@pytest.mark.parametrize(("model", "tune"), [("timm", "head"), ("timm", "lora"), ("text", "lora"), ("timm", "full")])
def test_pretrained_models_train_privately_or_are_refused_with_the_fix(federation, tmp_path, model, tune):
    data = hub.pictures(tmp_path / "images")
    if model == "text":
        rows = [f"{word} a,{('red', 'green', 'blue')[place % 3]}" for place, word in enumerate(hub.WORDS)]
        (data := tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    task = getattr(hub, f"{model}_model")(tmp_path / "model")
    rig = federation(str(task), tune=tune, classes="red,green,blue", clients_per_round=1, rounds=1)
    server, site = rig.serve(), rig.command("join", rig.invite("a"), "--data", data, "--epsilon", 8)
    if tune == "full":
        assert site.wait() == 2 and "batch norm" in site.output() and "tune=head or lora" in site.output()
        assert not privacy_file(read_invite(rig.invite("a"))).exists()
        return
    assert (site.wait(), server.wait()) == (0, 0) and rig.outcomes(1) == {"a": "accepted"}
    assert all((tensor != rig.model(0)[name]).all() for name, tensor in rig.model(1).items() if "weight" in name)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--epsilon", "0"], "too small"),
        (["--epsilon", "nan"], "epsilon"),
        (["--epsilon", "8", "--delta", "1"], "delta"),
        (["--delta", "0.001"], "goes with --epsilon"),
        (["--epsilon", "8", "--share-statistics"], "does not cover a summary"),
    ],
)
def test_a_bad_budget_is_refused_with_no_server(federation, coward, tmp_path, flags, cause):
    rig, _ = study(federation, tmp_path, {"a": patients(0)})
    ran = coward("join", rig.invite("a"), "--data", tmp_path / "a.csv", *flags)
    assert ran.status == 2 and cause in ran.err
