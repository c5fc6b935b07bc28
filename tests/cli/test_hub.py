"""Models in the hub's format, from their name to predictions, with no Python but the checks."""

import csv
import io
import json
import shutil
import sys

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import coward as library
from coward.tasks import hub as hub_models
from coward.tasks import load_task
from coward_client import connect
from coward_client.site import Site
from coward_client.trainer import Trainer
from rig import free_address, hub


def federate(rig, source, data):
    """The site has neither the model's folder nor any task of its own."""
    shutil.move(source, aside := source.with_name("aside"))
    server = rig.serve()
    with connect(rig.invite("a"), save=rig.home / "site.safetensors") as federation:
        Trainer(federation, Site(data=data, seed=0)).run()
        sent = federation.sent_bytes
    assert server.wait() == 0
    shutil.move(aside, source)
    return sent


@pytest.mark.parametrize(
    ("make", "tune"), [(hub.vit_model, "lora"), (hub.timm_model, "lora"), (hub.timm_model, "head")]
)
def test_folders_reach_predictions_and_every_way_of_loading_agrees(federation, coward, tmp_path, make, tune):
    source, images = make(tmp_path / "published"), hub.pictures(tmp_path / "images", 48)
    rig = federation(
        str(source),
        tune=tune,
        classes=images,
        clients_per_round=1,
        defence="coward",
        validation_data=images,
        training__epochs=4,
    )
    sent, shared = federate(rig, source, images), rig.model(2)
    assert all(".lora_" in name or name.startswith(("fc.", "classifier.")) for name in shared)
    assert sent == (rig.folder.checkpoints / "000002.model.safetensors").stat().st_size

    exported = coward("export", rig.root, file := tmp_path / "model.safetensors")
    figures = json.loads(coward("evaluate", file, "--data", images, "--json").out)
    assert figures["accuracy"] > 0.9 and f"accuracy {figures['accuracy']:.1%}" in exported.out
    torch.testing.assert_close(load_file(rig.home / "site.safetensors"), load_file(file))
    rows = list(csv.DictReader(io.StringIO(coward("predict", file, images, "--csv").out)))
    assert sum(f"/{row['class']}/" in row["name"] for row in rows) == round(48 * figures["accuracy"])

    model = library.load(file)
    logits = model(model.read(images)).detach()
    assert [model.classes[label] for label in logits.argmax(dim=1)] == [
        row["class"] for row in rows
    ] and not model.training
    adapter = coward("export", rig.root, tmp_path / "adapter", "--adapter")
    assert adapter.status == (0 if tune == "lora" else 2)
    if tune == "lora":
        torch.testing.assert_close(by_plain_peft(source, tmp_path / "adapter", rows), logits, atol=2e-3, rtol=0)


@pytest.mark.parametrize("local", [None, ["batch-norm"]])
def test_a_model_tuned_in_full_keeps_its_statistics_unless_they_are_local(tmp_path, local):
    task = load_task(str(hub.timm_model(tmp_path / "published")), classes=["a", "b"], local_layers=local)
    model = task.model().train()
    before = model.bn1.running_mean.clone()
    model(torch.rand(4, 3, 16, 16))
    assert torch.equal(model.bn1.running_mean, before) == (local is None)


def by_plain_peft(source, adapter, rows):
    import peft
    import timm
    import transformers

    if "architecture" in json.loads((source / "config.json").read_text()):
        base = timm.create_model(f"local-dir:{source}", pretrained=True, num_classes=3)
    else:
        base = transformers.AutoModelForImageClassification.from_pretrained(source, num_labels=3)
    prepared = transformers.AutoImageProcessor.from_pretrained(adapter)(
        [Image.open(row["name"]) for row in rows], return_tensors="pt"
    )
    output = peft.PeftModel.from_pretrained(base, adapter).eval()(prepared["pixel_values"])
    return getattr(output, "logits", output).detach()


def test_texts_reach_predictions_and_stay_text(federation, coward, tmp_path):
    source, words = hub.text_model(tmp_path / "published"), hub.WORDS
    rows = [
        (f"{words[number % 3]} {words[10 + number % 7]}, {words[number % 3]}", ("=SUM(A1)", "b", "c")[number % 3])
        for number in range(60)
    ]
    with (data := tmp_path / "texts.csv").open("w") as stream:
        csv.writer(stream, delimiter=";").writerows([("Text", "Intent"), *rows, ("a " * 200, "b")])
    rig = federation(
        str(source),
        tune="lora",
        sample=data,
        label="intent",
        clients_per_round=1,
        defence="coward",
        training__epochs=10,
    )
    federate(rig, source, data)
    assert rig.ledger.head().watermark_strength is not None
    file = tmp_path / "model.safetensors"
    assert coward("export", rig.root, file).status == 0
    shutil.rmtree(source)
    (tmp_path / "new.csv").write_text(f"text\n{rows[0][0]}\n{rows[1][0]}\n")
    printed = list(csv.reader(io.StringIO(coward("predict", file, tmp_path / "new.csv", "--csv").out)))
    named = [[f"{tmp_path}/new.csv:2", "'=SUM(A1)"], [f"{tmp_path}/new.csv:3", "b"]]
    assert [row[:2] for row in printed] == [["name", "class"], *named]
    assert library.load(file)([text for text, _ in rows[:3]]).argmax(dim=1).tolist() == [0, 1, 2]


def refusal(coward, tmp_path, task):
    ran = coward("init", tmp_path / "fed", "--task", task, "--set", "classes=a,b")
    assert ran.status and not (tmp_path / "fed").exists()
    return ran.err.splitlines()[-1]


def test_a_model_that_needs_remote_code_is_refused(coward, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "new", "auto_map": {"AutoModel": "code.Model"}}))
    assert "needs remote code" in refusal(coward, tmp_path, tmp_path)


def test_a_missing_extra_is_named(coward, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install 'coward-fl[hub]'" in refusal(coward, tmp_path, "timm/resnet18.a1_in1k")


def test_a_hub_that_cannot_be_reached_is_named(federation, tmp_path):
    rig, closed = federation(), {"HF_ENDPOINT": f"http://{free_address()}", "HF_HOME": str(tmp_path)}
    command = rig.command("init", tmp_path / "fed", "--task", "some/model", "--set", "classes=a,b", environment=closed)
    assert command.wait() == 2
    (line,) = command.output().splitlines()
    assert "cannot get some/model from the Hugging Face hub" in line and "local folder" in line


def test_a_servers_config_cannot_make_a_site_fetch_or_open_anything(tmp_path):
    config = json.loads((hub.vit_model(tmp_path / "vit") / "config.json").read_text())
    hostile = {
        "attn_implementation": "someone/kernel",
        "_attn_implementation": "someone/kernel",
        "auto_map": {"a": "b"},
    }
    model = hub_models.build({"library": "transformers", "text": False, "config": config | hostile}, 2)
    assert "/" not in model.config._attn_implementation and not hasattr(model.config, "auto_map")
    arguments = {"checkpoint_path": str(tmp_path / "none"), "pretrained": True}
    assert (
        hub_models.build(
            {"library": "timm", "config": {"architecture": "test_resnet", "model_args": arguments}}, 2
        ).num_classes
        == 2
    )
    with pytest.raises(library.InputError, match="no architecture"):
        hub_models.build({"library": "timm", "config": {"architecture": "hf-hub:someone/model", "model_args": {}}}, 2)
