"""What the operator is told of a site that stands out, and of a model that fails."""

import json
import re
from dataclasses import replace

import pytest

from coward_server.storage.ledger.records import EvaluationRecord
from rig.clinics import patients, poisoned, study
from rig.history import invent_history


def test_a_poisoned_tables_columns_and_target_are_named_and_nobody_is_accused(federation, coward, tmp_path):
    sites = {"first": patients(0), "second": patients(1), "third": patients(2), "odd": poisoned(patients(3))}
    rig, join = study(federation, tmp_path, sites, defence="coward", rounds=12)
    joined = [join(name, "--seed", 0) for name in sites]
    assert [process.wait() for process in (rig.serve(), *joined)] == [0] * 5

    found = json.loads(coward("explain", rig.root, "odd", "--json").out)
    assert (found["standing"], found["suspected_class"], set(found["columns"])) == (
        "withdrawn",
        "ill",
        {"age", "weight"},
    )
    coward("report", rig.root), coward("report", rig.root, "--site", "odd")
    told, whole, own = (
        coward("explain", rig.root, "odd").out,
        *((rig.root / f"{n}report.html").read_text() for n in ("", "site-")),
    )
    for text in (told, whole, own):
        low, high = re.search(r"weight is between (\d+) and (\d+)", text).groups()
        assert int(low) < 140 < int(high) and "age is below" in text and "another unit or coding" in text
    assert "coward trust" in told and "attack" not in told and "coward trust" in whole
    assert not any(word in own for word in ("first:", "second", "threshold", "score", "coward trust"))
    assert "none was flagged" in coward("explain", rig.root, "second").out

    released = coward("release", rig.root, "odd")
    assert released.status == 2 and "coward trust" in released.err
    assert coward("explain", rig.root, "nobody").status == 2


def with_recall(federation, recalls):
    rig = federation(rounds=8)
    invent_history(rig.folder, 8, len(recalls))
    rig.ledger.change("DELETE FROM evaluations WHERE round = 8")
    rig.ledger.add_evaluations(
        EvaluationRecord(8, f"site-{n}", 0.1, [0.9] * 9 + [last]) for n, last in enumerate(recalls)
    )
    return rig


@pytest.mark.parametrize(
    ("recalls", "fails"), [([0, 0.05, 0.12, 0.6], True), ([0, 0.7, 0.8, 0.6], False), ([0, 0.7], False)]
)
def test_a_class_that_the_model_misses_is_the_headline_but_not_on_one_sites_word(federation, coward, recalls, fails):
    rig = with_recall(federation, recalls)
    status = json.loads(coward("status", rig.root, "--json").out)
    coward("report", rig.root)
    headline = re.search(r'class="conclusion.*', (rig.root / "report.html").read_text())[0]
    said = "the recall of 9 is 0% to 12% at 3 of 4 sites"
    assert (said in status["learning"], said in headline, "export" not in status["next"]) == (fails,) * 3


@pytest.mark.parametrize(
    ("loss", "trend"), [(0.421, "it has levelled off"), (0.5, "no, it is getting worse"), (0.3, "yes")]
)
def test_a_small_change_is_no_trend(federation, coward, loss, trend):
    rig = with_recall(federation, [1, 1, 1])
    rig.ledger.change("UPDATE evaluations SET loss = iif(round = 8, ?, 0.415)", loss)
    assert json.loads(coward("status", rig.root, "--json").out)["learning"].startswith(trend)


def test_the_servers_own_data_show_a_missed_class_too(federation, coward):
    rig = with_recall(federation, [1, 1, 1])
    rig.ledger.commit(replace(rig.ledger.head(), number=9, parent=8, accuracy=0.9, recall=[1.0] * 9 + [0.0]))
    assert "misses the class 9, with a recall of 0% on validation_data" in coward("status", rig.root).out
