"""The sites' summaries: what they give away, and what the survey finds in them."""

import json
from dataclasses import asdict

import grpc
import numpy as np
import pytest
from PIL import Image

from coward import InputError
from coward.inputs.inventory import inventory
from coward.inputs.summarising import summarise
from coward.tasks import load_task
from coward_proto import federation_pb2 as pb
from coward_server.survey import find
from coward_server.survey.summaries import checked_summary, columns_of
from rig.clinics import patients, reversed_labels, saved, study


@pytest.fixture
def task(tmp_path):
    return load_task("table", sample=saved(tmp_path / "sample.csv", patients(99)))


@pytest.fixture
def summary(task, tmp_path):
    return lambda rows: summarise(task.read(saved(tmp_path / "site.csv", rows)).examples, task.kind, 2)


def changed(column, change):
    return lambda rows: [row | {column: change(row[column])} for row in rows]


@pytest.mark.parametrize(
    ("change", "kind", "said"),
    [
        (reversed_labels, "labels", "run the other way"),
        (changed("weight", lambda kilograms: round(2.2 * kilograms)), "column", "weight is about 16"),
        (changed("pressure", lambda _: 0), "column", "pressure is 0 in 100%"),
        (changed("smoker", lambda code: code + 1), "column", "smoker is 2"),
        (changed("smoker", lambda code: 1 - code), "column", "smoker bears on the label in the opposite way"),
        (changed("weight", lambda _: ""), "column", "lacks weight"),
        (changed("ward", lambda name: name[0]), "column", "categories that the sample lacks"),
        (lambda rows: [row for row in rows if row["label"] == "ill"], "classes", "fewer than 10 examples of well"),
    ],
)
def test_the_odd_site_is_named_and_no_other(task, summary, change, kind, said):
    sites = {f"site-{seed}": summary(patients(seed)) for seed in range(3)} | {"odd": summary(change(patients(3)))}
    findings = find(sites, columns_of(task.spec), task.classes)
    assert {(finding.site, finding.kind) for finding in findings} == {("odd", kind)}
    assert any(said in finding.text for finding in findings) and "site-" not in str(findings)


@pytest.mark.parametrize("count", [12, 40, 240])
def test_sites_that_differ_by_chance_and_in_their_share_of_the_ill_agree(task, summary, count):
    sites = {str(seed): summary(patients(seed, count, shift=seed % 3 - 1)) for seed in range(20)}
    assert {finding.kind for finding in find(sites, columns_of(task.spec), task.classes)} <= {"classes"}


def test_of_two_sites_it_cannot_be_told_whose_labels_are_wrong(task, summary):
    sites = {"a": summary(patients(0)), "b": summary(reversed_labels(patients(1)))}
    findings = find(sites, columns_of(task.spec), task.classes)
    assert [finding.site for finding in findings] == ["a", "b"] and "cannot be told" in findings[0].text


def test_no_figure_rests_on_fewer_than_ten_rows_or_shows_one(summary):
    rows = [row | {"label": "ill", "smoker": 0, "weight": "", "ward": "north"} for row in patients(0, 57)]
    rare = [row | {"label": "well", "smoker": 7, "weight": 91.5, "ward": "south"} for row in rows[:9]]
    found = summary([*rare, *rows[9:-1], rows[-1] | {"age": 987_654}])
    age, _, smoker, weight, ward = found.columns
    assert (found.examples, found.classes) == (50, (48, None)) and not any(item.bearings for item in found.columns)
    assert age.centre < 60 and (smoker.centre, smoker.spread, [value for value, _ in smoker.common]) == (0, 0, [0])
    assert (weight.missing, weight.centre, weight.common) == (1, None, ()) and len(ward.common) == 1
    with pytest.raises(InputError, match="at least 10 rows"):
        summary(rare)


def test_images_are_summarised_at_their_own_size(tmp_path):
    task, summaries = load_task("resnet8", classes=["a", "b"], image_size=[8, 8]), {}
    for site, (side, light) in {"p": (20, 60), "q": (20, 62), "large": (64, 200)}.items():
        for number in range(24):
            (folder := tmp_path / site / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(number).integers(40, size=(side, side)) + light + number
            Image.fromarray(pixels.astype("uint8")).save(folder / f"{number}.png")
        inventory(reading := task.read(tmp_path / site), task.kind, task.classes)
        summaries[site] = summarise(reading.examples, task.kind, 2)
    findings = find(summaries, columns_of(task.spec), task.classes)
    assert {finding.site for finding in findings} == {"large"}
    assert all(said in str(findings) for said in ("brightness is about 0.8", "height is 64"))


@pytest.mark.parametrize(
    "change",
    [{"missing": 2}, {"centre": float("nan")}, {"spread": None}, {"bearings": [[5, None, 0.1]]}, {"coded": "<b>"}],
)
def test_a_summary_that_makes_no_sense_is_refused(task, summary, change):
    sound = asdict(summary(patients(0)))
    assert json.loads(checked_summary(json.dumps(sound), task.spec)) == json.loads(json.dumps(sound))
    sound["columns"][0].update(change)
    with pytest.raises(InputError, match="summary"):
        checked_summary(json.dumps(sound), task.spec)


def test_sites_that_consent_are_surveyed_before_the_first_round(federation, coward, tmp_path):
    sites = {"a": patients(0), "b": patients(1), "odd": reversed_labels(patients(2)), "silent": patients(3)}
    rig, join = study(federation, tmp_path, sites)
    rig.serve()
    checks = [join(name, "--check", *["--share-statistics"] * (name != "silent")) for name in sites]
    assert [check.wait() for check in checks] == [0] * 4 and "sent a summary" in checks[0].output()
    with pytest.raises(grpc.RpcError, match="malformed"):
        (raw := rig.raw("a")).stub.Share(pb.DataSummary(json="[]"), **raw.call)

    found = json.loads(coward("survey", rig.root, "--json").out)
    assert [(item["site"], item["kind"]) for item in found["findings"]] == [("odd", "labels")]
    assert (list(found["sites"]), found["silent"], rig.ledger.last_round()) == (["a", "b", "odd"], ["silent"], 0)
    coward("report", rig.root), coward("report", rig.root, "--site", "odd")
    shown = [coward(command, rig.root).out for command in ("survey", "status")]
    shown += [(rig.root / page).read_text() for page in ("report.html", "site-report.html")]
    assert all("The labels of odd run the other way" in text for text in shown)
    coward("revoke", rig.root, "odd")
    assert "no disagreement" in coward("survey", rig.root).out
