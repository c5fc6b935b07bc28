"""What `init` settles from a sample, what overrules it, and how sites' files are then read."""

import csv
import io
import json
import math

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from coward import InputError
from coward.tasks import load_task
from coward_server.storage.folder import Folder

OUTCOMES = "age,label\n40,Survived\n70,Died\n"


@pytest.fixture
def write(tmp_path):
    def written(text, name="site.csv"):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text(text, newline="")
        return file

    return written


@pytest.fixture
def table(write):
    return lambda sample, **keys: load_task("table", sample=write(sample, "sample.csv"), **keys)


@pytest.fixture
def exported(coward, write, tmp_path):
    def export(sample):
        coward("init", tmp_path / "fed", "--task", "table", "--set", f"sample={write(sample, 'sample.csv')}")
        coward("export", tmp_path / "fed", file := tmp_path / "model.safetensors")
        return file

    return export


def read(task, file):
    rows, labels = task.read(file).examples.batch()
    return rows.tolist(), [task.classes[label] for label in labels]


def test_a_number_is_no_place_in_a_sorted_list_until_somebody_says_so(table, write):
    codes = write("age,label\n1,0\n2,1.0\n")
    with pytest.raises(InputError, match=r"row 2, column 'label': the label 0 is none of .*labels\.CLASS=0"):
        table(OUTCOMES).read(codes)
    assert read(table(OUTCOMES, labels={"Survived": [0], "Died": "1"}), codes)[1] == ["Survived", "Died"]
    listed = table(OUTCOMES, classes=["Survived", "Died"])
    assert read(listed, codes)[1] == ["Survived", "Died"] and "0 as Survived" in next(listed.read(codes).notes.lines())


def test_that_holds_for_arrays_and_folders_and_can_be_settled_after_init(coward, tmp_path):
    for folder in ("sample/cat", "sample/dog", "site/1"):
        (tmp_path / folder).mkdir(parents=True)
        Image.new("L", (8, 8)).save(tmp_path / folder / "a.png")
    np.savez(tmp_path / "site.npz", x=np.zeros((1, 8, 8), "uint8"), y=[1])
    coward(
        "init",
        fed := tmp_path / "fed",
        "--task",
        "resnet8",
        "--set",
        f"classes={tmp_path / 'sample'}",
        "--set",
        "image_size=8",
    )

    def evaluated():
        coward("export", fed, model := tmp_path / "model.safetensors")
        return [coward("evaluate", model, "--data", tmp_path / data, "--json") for data in ("site", "site.npz")]

    assert all("labels.CLASS=1" in ran.err for ran in evaluated())
    assert (
        "unknown class 'cow'" in coward("set", fed, "labels.cow=1").err
        and coward("set", fed, "labels.cat=1").status == 0
    )
    assert all(json.loads(ran.out)["recall"]["dog"] is None for ran in evaluated())


def test_ucis_own_files_are_read_once_their_columns_are_named(coward, write, tmp_path):
    file = write("63.0,1,?,0\n67.0,4,-9,2\n41.0,2,204,0\n56.0,4,236,1\n", "processed.data")
    keys = [
        f"sample={file}",
        "label=num",
        "labels.healthy=0",
        "labels.disease=[1,2,3,4]",
        "categories=cp",
        "missing=-9",
    ]
    init = ["init", tmp_path / "fed", "--task", "table", *(f"--set={key}" for key in keys)]
    assert "columns names those of a file with no header" in coward(*init).err
    said = coward(*init, "--set=columns=age,cp,chol,num").out
    assert all(
        part in said
        for part in ("disease (1, 2, 3, 4), healthy (0)", "cp: 3 categories: 1, 2, 4", "chol: numbers, about 220")
    )
    coward("export", tmp_path / "fed", model := tmp_path / "model.safetensors")
    assert json.loads(coward("evaluate", model, "--data", file, "--json").out)["examples"] == 4
    for text in ("50,4.0,-9.0\n", "chol,age,cp\n?,50,4\n"):
        assert len(coward("predict", model, write(text)).out.splitlines()) == 2
    assert "cannot change after init" in coward("set", tmp_path / "fed", "categories=age").err


def test_a_lone_point_is_a_missing_number_and_a_missing_label_is_no_class(table, write):
    rows, _ = read(table(text := "x,label\n.,a\n.,b\n2.5,a\n"), write(text))
    assert math.isnan(rows[0][0]) and rows[2] == [2.5]
    with pytest.raises(InputError, match=r"row 4, column 'label': the label is missing \('NA'\)"):
        table("x,label\n1,EU\n2,US\n3,NA\n")
    assert table("x,label\n1,EU\n2,US\n3,NA\n", labels={"North America": ["NA"]}).classes == [
        "EU",
        "North America",
        "US",
    ]


def test_codes_and_genotypes_stay_apart(table, write):
    task = table(text := "code,snp,label\n042,AA,AA\n0042,Aa,Aa\nV3000,aa,aa\n42,AA,AA\n")
    rows, labels = read(task, write(text))
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [4, 3] and labels == ["AA", "Aa", "aa", "AA"]
    with pytest.raises(InputError, match=r"row 2, column 'snp': 'aA' could be any"):
        task.read(write("code,snp,label\n042,aA,AA\n"))
    mostly_digits = "code,label\n" + "486,a\n4280,b\n" * 5 + "V3000,a\n"
    with pytest.raises(InputError, match=r"'V3000' is not a number; .*--set categories=code"):
        table(mostly_digits)
    assert len(table(mostly_digits, categories=["code"]).kind.columns[0].categories) == 3


@pytest.mark.parametrize(
    ("sample", "alone", "beside_comma", "beside_point"),
    [
        ("x;y;label\n1.250;0,5;a\n900;1;b\n", 1250, 1250, None),
        ("x,y,label\n1.250,0.5,a\n900,1,b\n", 1.25, None, 1.25),
        ("x;y;label\n1;0,5;a\n900;1;b\n", None, 1250, 1.25),
        ("x,y,label\n1,0.5,a\n900,1,b\n", None, 1250, 1.25),
    ],
)
def test_a_number_never_changes_its_meaning_unasked(table, write, sample, alone, beside_comma, beside_point):
    task = table(sample)
    for other, expected in (("1", alone), ("0,5", beside_comma), ("0.5", beside_point)):
        file = write(f"x;y;label\n1.250;{other};a\n")
        if expected is None:
            with pytest.raises(InputError, match=r"row 2, column 'x': '1\.250' may have .*decimal_mark"):
                task.read(file)
        else:
            assert read(task, file)[0][0][0] == expected


def test_a_sample_that_does_not_show_its_decimal_mark_is_asked_for_it(table):
    with pytest.raises(InputError, match="decimal_mark"):
        table(sample := "x;label\n1.250;a\n2.750;b\n")
    assert [table(sample, decimal_mark=mark).kind.columns[0].mean for mark in ".,"] == [2, 2000]


@pytest.mark.parametrize("visits", [1, 3])
def test_names_do_not_leave_with_the_sample(table, visits):
    sample = "name,age,label\n" + "".join(f"Patient-{n},{n},{'ab'[n % 2]}\n" for n in range(30)) * visits
    with pytest.raises(InputError, match=r"column 'name': .*--set ignore=name"):
        table(sample)
    assert "Patient" not in str(table(sample, ignore="Name").spec)


@pytest.mark.parametrize("closing", ['a 2" cut', 'a cut of 2"'])
def test_a_stray_quote_is_named_and_a_cell_of_several_lines_is_read(table, write, closing):
    task = table("x,label\n1,a\n2,b\n")
    with pytest.raises(InputError, match="row 2: a quote is opened"):
        task.read(write('x\tnote\tlabel\n1\t"fine\ta\n' + "2\tok\tb\n" * 5 + f"3\t{closing}\tb\n", "site.tsv"))
    reading = task.read(write('x,note,label\n1, "one, two\r\nthree, ""four""",a\n\n2,,b,\n   \n3,,a\n'))
    assert [name.rpartition(":")[2] for name in reading.names] == ["2", "5", "7"]


def test_a_held_out_part_alone_is_not_trained_on(table, write):
    with pytest.raises(InputError, match="a held-out part alone"):
        table(OUTCOMES).read(write(OUTCOMES, "data/test.csv").parent)


def test_a_label_of_5000_digits_and_a_huge_header_get_one_line(table, write):
    with pytest.raises(InputError, match=r"row 2, column 'label': unknown class '1{60}'"):
        table(OUTCOMES, classes=["Survived", "Died"]).read(write(f"age,label\n1,{'1' * 5000}\n"))
    with pytest.raises(InputError, match="columns or more, and the limit is 1,000"):
        table(OUTCOMES).read(write("age,label" + ",ab" * 3_000_000))


def test_predictions_are_faithful_cells_with_a_word_on_blanks(coward, exported, write, caplog):
    model = exported("x,y,label\n1,1,-1\n2,2,-2\n")
    files = [write("x,y\n5,5\n?,?\n", name) for name in ("a/new.csv", "b/new.csv", "odd\r=1+1.csv")]
    with caplog.at_level("INFO"):
        _, *rows = csv.reader(io.StringIO(coward("predict", model, *files, "--csv").out, newline=""))
    assert [row[0] for row in rows] == [f"{file}:{line}" for file in files for line in (2, 3)]
    assert {row[1] for row in rows} <= {
        "-1",
        "-2",
    } and f"blank, so the answer means nothing: 1 ({files[0]}:3)" in caplog.text


@pytest.mark.parametrize(
    "change", [None, {"classes": "2"}, {"details": "null"}, {"details": '{"columns": [{"name": "x", "unit": "kg"}]}'}]
)
def test_a_damaged_export_is_refused_in_one_line(coward, exported, write, change):
    model = exported(OUTCOMES)
    if change:
        save_file(
            {name: item.clone() for name, item in load_file(model).items()},
            model,
            safe_open(model, "pt").metadata() | change,
        )
    else:
        model.write_bytes(model.read_bytes()[:-4096] + bytes(4096))
    ran = coward("predict", model, write(OUTCOMES))
    assert ran.status == 2 and len(ran.err.splitlines()) == 1


def test_a_sample_of_deep_images_settles_their_scale_or_the_operator_does_later(coward, tmp_path):
    for name, peak in (("a", 300), ("b", 4000)):
        (tmp_path / "scans" / name).mkdir(parents=True)
        Image.fromarray(np.full((8, 8), peak, "uint16")).save(tmp_path / "scans" / name / "1.png")
    init = ["--task", "resnet8", "--set", "image_size=8", "--set"]
    assert (
        "0 is black and 4095 is white" in coward("init", tmp_path / "seen", *init, f"classes={tmp_path / 'scans'}").out
    )
    coward("init", fed := tmp_path / "unseen", *init, "classes=a,b")
    assert [coward("set", fed, f"pixel_range=0,{white}").status for white in (4095, 4095, 1023)] == [0, 0, 2]
    assert Folder.open(fed).task_spec().details["pixel_range"] == [0, 4095]


def test_a_reason_that_is_not_utf_8_gets_one_line_and_changes_nothing(federation, coward):
    (rig := federation()).invite("a")
    ran = coward("revoke", rig.root, "a", "--reason", "caf\udce9")
    assert (ran.status, rig.ledger.admitted()) == (2, {"a"}) and "not UTF-8" in ran.err
