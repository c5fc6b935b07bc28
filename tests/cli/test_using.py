"""Export, predict and evaluate, for tables and for a task of the user's own."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import coward as library
from coward.tasks import load_task


def test_csv_files_reach_a_defended_model_and_predictions(federation, coward, tmp_path):
    chance = np.random.default_rng(0)
    for name in ("a", "b", "test"):
        rows = [
            f"{age};{ward};{'old' if age > 50 else 'young'}"
            for age, ward in zip(chance.integers(100, size=200), chance.choice(["x", "y"], 200), strict=True)
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["age;ward;Group", *rows]))
    (tmp_path / "sample.csv").write_text("age,ward,group\n20,x,young\n80,y,old\n")
    rig = federation(
        "table", sample=tmp_path / "sample.csv", label="group", defence="coward", rounds=3, training__epochs=8
    )
    sites = [
        rig.command("join", rig.invite(name), "--data", tmp_path / f"{name}.csv", "--max-epochs", 6) for name in "ab"
    ]
    assert [process.wait() for process in (rig.serve(), *sites)] == [0, 0, 0]
    for said in ("read 200 rows: ", "what leaves this machine", "asks for 8 epochs, and this site allows 6"):
        assert said in sites[0].output()
    exported = coward("export", rig.root, file := tmp_path / "model.safetensors", "--data", tmp_path / "test.csv")
    figures = json.loads(coward("evaluate", file, "--data", tmp_path / "test.csv", "--json").out)
    assert figures["accuracy"] > 0.9 and figures["auc"] > 0.95 and figures["recall"].keys() == {"old", "young"}
    assert f"accuracy {figures['accuracy']:.1%}" in exported.out
    (tmp_path / "new.csv").write_text("ward,age\nz,90\nx,5\n")
    assert [row["class"] for row in json.loads(coward("predict", file, tmp_path / "new.csv", "--json").out)] == [
        "old",
        "young",
    ]


def test_a_site_whose_memory_cap_is_too_low_is_told_before_it_trains(federation):
    rig = federation()
    rig.serve()
    site = rig.join("a", "--max-memory-gb", 0.1)
    assert site.wait() == 2 and "GB to train, and --max-memory-gb is 0.1" in site.output()


def test_a_file_carries_its_preprocessing(coward, tmp_path):
    assert (
        coward(
            "init", tmp_path / "fed", "--task", "squeezenet1_1", "--set", "classes=a,b", "--set", "image_size=32"
        ).status
        == 0
    )
    file = tmp_path / "model.safetensors"
    assert coward("export", tmp_path / "fed", file).status == 0
    network, images = (
        load_task("squeezenet1_1", classes=["a", "b"], image_size=[32, 32]).network("cpu"),
        torch.rand(2, 3, 32, 32),
    )
    network.load(load_file(file))
    torch.testing.assert_close(library.load(file)(images), network.logits(images), atol=0.02, rtol=0)


def test_a_file_never_makes_its_reader_import_a_module(federation, coward):
    rig = federation()
    coward("export", rig.root, file := rig.home / "model.safetensors")
    with pytest.raises(library.InputError, match="name it with --task"):
        library.load(file)
    assert library.load(file, task="rig.tasks:task").classes == list("0123456789")
    assert "not a model that `coward export` wrote" in coward("predict", rig.folder.settings_file, file).err


@pytest.mark.parametrize("name", ["model.onnx", "model.PT"])
def test_another_formats_name_is_refused(federation, coward, name):
    rig = federation()
    ran = coward("export", rig.root, rig.home / name)
    assert ran.status == 2 and "model.safetensors" in ran.err and not (rig.home / name).exists()
