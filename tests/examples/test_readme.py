"""The README's own commands and code."""

import re

import numpy as np
from PIL import Image
from safetensors.torch import load_file

from rig import ROOT, tasks
from rig.machines import Machines


def block(holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (found,) = (text for text in blocks if holding in text)
    return found


def test_five_commands_take_folders_of_images_to_a_defended_model(tmp_path):
    commands, chance = block("coward init"), np.random.default_rng(0)
    assert len(commands.splitlines()) == commands.count("coward ") == 5
    with Machines(tmp_path) as machines:  # for the default ports
        for folder in (machines.server.home / "images" / site / name for site in "abc" for name in ("cat", "dog")):
            folder.mkdir(parents=True)
            for number in range(4):
                Image.fromarray(chance.integers(256, size=(30, 40, 3), dtype="uint8")).save(folder / f"{number}.jpg")
        for size, shorter in {"rounds=20": "rounds=1", "image_size=64": "image_size=8", "resnet18": "resnet8"}.items():
            commands = commands.replace(size, shorter)
        machines.server.run(commands)
    assert re.search("round 1 of 1: . accepted.*still calibrating", machines.server.output())
    assert load_file(machines.server.home / "model.safetensors")["classifier.bias"].shape == (2,)


def test_a_training_loop_joins_with_a_few_lines(federation, monkeypatch):
    rig, code, trained = federation(clients_per_round=1, quorum=1), block("connect("), []
    rig.invite("a").rename(rig.home / "a.invite")
    rig.serve()
    monkeypatch.chdir(rig.home)
    exec(code, {"model": tasks.small(), "train": trained.append, "data": range(5)})
    assert len(trained) == 2 and rig.outcomes(2) == {"a": "accepted"}
    assert len([line for line in code.splitlines() if line and "train(" not in line]) <= 5


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], page.name
