"""A team's own model: tasks by name, first weights, frozen layers and `coward check`."""

import json

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torchvision.models import resnet18

from coward import Coward, InputError
from coward.task_keys import read_classes, read_size
from rig import tasks


@pytest.mark.parametrize(("typed", "size"), [(64, [64, 64]), ("96x128", [96, 128]), (" 96 X 128", [96, 128])])
def test_an_image_size_is_a_side_or_two(typed, size):
    assert read_size(typed) == read_size(size) == size


@pytest.mark.parametrize("typed", [0, "5000", "3x32x32", "big", -4, 2.5])
def test_any_other_size_is_refused(typed):
    with pytest.raises(InputError, match="image_size"):
        read_size(typed)


@pytest.mark.parametrize("typed", ["cat", "cat,cat", "cat,,dog", ["cat"], "no/such/folder"])
def test_classes_need_two_names_of_their_own(typed):
    with pytest.raises(InputError, match="classes"):
        read_classes(typed)


def test_a_torchvision_name_starts_from_the_users_weights_with_a_new_last_layer(coward, tmp_path):
    for name in ("dog", "cat"):
        (tmp_path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (9, 9)).save(tmp_path / "images" / name / "a.png")
    save_file(given := resnet18().state_dict(), tmp_path / "start.safetensors")
    keys = [f"classes={tmp_path}/images", "image_size=32x48", f"initial_weights={tmp_path}/start.safetensors"]
    made = coward("init", tmp_path / "fed", "--task", "resnet18", *(word for key in keys for word in ("--set", key)))
    assert made.status == coward("export", tmp_path / "fed", tmp_path / "model.safetensors").status == 0
    resnet18(num_classes=2).load_state_dict(state := load_file(tmp_path / "model.safetensors"))
    assert all(state[name].equal(given[name]) for name in given if not name.startswith("fc."))
    facts = safe_open(tmp_path / "model.safetensors", "pt").metadata()
    assert (facts["task"], facts["round"]) == ("resnet18", "0")
    assert (json.loads(facts["classes"]), json.loads(facts["input_shape"])) == (["cat", "dog"], [3, 32, 48])


def test_weights_of_another_model_are_refused_and_leave_no_folder(coward, tmp_path):
    save_file(tasks.small(4).state_dict(), file := tmp_path / "start.safetensors")
    ran = coward("init", tmp_path / "fed", "--task", "rig.tasks:task", "--set", f"initial_weights={file}")
    assert (ran.status, "does not fit the model" in ran.err, (tmp_path / "fed").exists()) == (2, True, False)


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_frozen_parameters_are_neither_planted_nor_changed(profile):
    model = tasks.small()
    model[4].requires_grad_(False)
    guard = Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(32), profile=profile)
    broadcast = guard.plant(first := model.state_dict())
    states = {name: broadcast | {"4.weight": first["4.weight"] + 1e-3} for name in "abc"}
    merged = guard.aggregate(states, guard.inspect(states))
    assert broadcast["4.weight"].equal(first["4.weight"]) and merged["4.weight"].equal(first["4.weight"])
    assert not broadcast["0.weight"].equal(first["0.weight"])


def test_check_rehearses_on_the_users_sample(coward, tmp_path):
    from sklearn.datasets import load_digits

    digits = load_digits()
    np.savez(tmp_path / "sample.npz", x=(digits.images / 16).astype(np.float32), y=digits.target)
    ran = coward("check", "--task", "rig.tasks:task", "--data", tmp_path / "sample.npz", "--json")
    found = json.loads(ran.out)
    assert found["parameters"] == sum(item.numel() for item in tasks.small().parameters())
    assert found["rehearsal"]["true_positive_rate"] > 0.5 and found["scores"]["target"]["separation"] > 0.9
    assert ran.status == (0 if found["works"] else 1)


def test_check_fails_when_the_watermark_has_nowhere_to_go(coward, tmp_path, monkeypatch):
    model = tasks.small().requires_grad_(False)
    model[4].bias.requires_grad_(True)
    monkeypatch.setattr(tasks, "rigid", tasks._task(lambda: model), raising=False)
    ran = coward("check", "--task", "rig.tasks:rigid")
    assert (ran.status, "The watermark does not take" in ran.out) == (1, True)


def test_json_logs_hold_errors_too(federation):
    rig = federation()
    command = rig.command("--json-logs", "export", rig.root, rig.home / "model.safetensors", "--round", 7)
    assert command.wait() == 2
    assert "7" in json.loads(command.output())["message"]
