"""A CSV as people save it gives the clean file's rows, or an error that names the file, the row and the column."""

import math

import pytest
import torch

from coward import Coward, InputError
from coward.keyed import Keyed
from coward.tasks import load_task

CLEAN = "age,weight,ward,label\n41,70.5,North,ill\n,1250,South East,well\n7,-0.25,North,well\n"
ROWS = [[41, 70.5, 0], [math.nan, 1250, 1], [7, -0.25, 0]]


@pytest.fixture
def task(tmp_path):
    (tmp_path / "sample.csv").write_text(CLEAN)
    return load_task("table", sample=tmp_path / "sample.csv")


def saved(tmp_path, text):
    (file := tmp_path / "site.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250,0").replace("70,5", "70,500"),
        CLEAN.replace(",", "\t").replace("1250", "1 250").replace("-", "\u2212"),
        CLEAN.replace("70.5", '"70,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace("1250", '"1,250"'),
        CLEAN.replace(",", " , ").upper().replace("\n ,", "\n?,").replace("SOUTH EAST", "south_east"),
        CLEAN.replace("North", "\uff2e\uff4f\uff52\uff54\uff48"),
        "Admissions, 2026\n\n" + CLEAN.replace("\n", ",,\n\n,,,\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("\n;", "\nN/A;"),
        "label,id,ward,weight,age\nill,1,North,70.5,41\nwell,2,South East,1.25e3,NA\nwell,3,North,-.25,7.0\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rows(task, tmp_path, text):
    rows, labels = task.read(saved(tmp_path, text)).examples.batch()
    torch.testing.assert_close(rows, torch.tensor(ROWS), equal_nan=True)
    assert labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("70.5", "heavy"), "row 2, column 'weight': 'heavy' is not a number"),
        (CLEAN.replace("-0.25", '"0,25"'), "row 4, column 'weight': .*decimal mark is '.'"),
        ('age,weight,ward,label\n1,"1,250",North,ill\n', "row 2, column 'weight': '1,250' may have a decimal comma"),
        (CLEAN.replace("70.5", "1e99"), "row 2, column 'weight': .*beyond"),
        (CLEAN.replace("70.5", "70,5"), "row 2: it has 5 cells, and the header has 4"),
        (CLEAN.replace("ill", "dead"), "row 2, column 'label': unknown class 'dead'"),
        (CLEAN.replace("ill", ""), "row 2, column 'label': the label is missing"),
        (CLEAN.replace("South", '"South'), "row 3: a quote is opened and never closed"),
        (CLEAN.replace("weight", "mass"), "has no column 'weight'"),
        (CLEAN.replace("label\n", "label,Age\n"), "row 1, column 'age': two columns"),
        (CLEAN.replace("North", "Nörth").encode("cp1252"), "is not UTF-8"),
        (CLEAN.replace("North", "x" * 200_000), "row 2, column 'ward': a cell passes the limit"),
        (CLEAN.splitlines()[0], "has no rows"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(task, tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"site\.csv,? {cause}"):
        task.read(saved(tmp_path, text))


def test_an_unseen_category_is_no_error_and_is_named(task, tmp_path):
    reading = task.read(saved(tmp_path, CLEAN.replace("South East", "West")))
    assert "West" in next(reading.notes.lines())
    assert task.network("cpu").logits(reading.examples.batch()[0]).isfinite().all()


def test_a_slip_in_a_samples_column_of_numbers_does_not_make_it_one_of_categories(tmp_path):
    with pytest.raises(InputError, match="row 4, column 'age': '<5' is not a number"):
        load_task("table", sample=saved(tmp_path, "age,label\n30,a\n41,b\n<5,a\n9,b\n52,a\n"))


def test_a_sign_is_part_of_a_class(tmp_path):
    task = load_task("table", sample=saved(tmp_path, "x,label\n1,-1\n2,1\n3,1.0\n"))
    assert task.classes == ["-1", "1"] and task.read(tmp_path / "site.csv").examples.labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("limit", ["sheets.MOST_BYTES", "sheets.MOST_ROWS", "sheets.MOST_CELLS", "header.MOST_COLUMNS"])
def test_past_a_limit_it_is_refused(task, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"coward.data.{limit}", 2)
    with pytest.raises(InputError, match="limit"):
        task.read(saved(tmp_path, CLEAN))


def test_the_watermark_is_keyed_rows_with_keyed_values(task):
    rows, other = (task.kind.keyed_samples(Keyed(bytes([n] * 16)), 20, 2)[0] for n in (0, 1))
    changed = (task.kind.stamp(rows, Keyed(bytes(16)), "trigger") != rows).any(dim=0)
    assert not rows.equal(other) and 0 < changed.sum() < 3 and set(rows[:, 2].tolist()) <= {0, 1}


def test_in_the_library_any_other_model_is_told_that_no_watermark_applies(task):
    guard = Coward(model := task.model(), example=torch.tensor(ROWS).nan_to_num(), key=bytes(16))
    torch.testing.assert_close(guard.plant(model.state_dict()), dict(model.state_dict()))
    assert "no watermark applies" in guard.protection["collision"]
