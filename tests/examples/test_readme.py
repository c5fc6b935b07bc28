"""The README's own commands and code."""

import re

from rig import ROOT, hub, tasks
from rig.machines import Machines


def block(holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (found,) = (text for text in blocks if holding in text)
    return found


def test_its_commands_take_folders_of_images_to_a_defended_model_and_predictions(tmp_path):
    commands = block("coward init")
    assert len(commands.splitlines()) == commands.count("coward ")
    with Machines(tmp_path) as machines:  # for the default ports
        home = machines.server.home
        hub.timm_model(home / "timm" / "resnet18.a1_in1k")  # a folder of that name stands in for the download
        for seed, site in enumerate("abc"):
            hub.pictures(home / "images" / site, 36 if site == "a" else 6, seed)
        check, rest = commands.replace("rounds=20", "rounds=1").replace("cat,dog", "red,green,blue").split("\n", 1)
        machines.server.run(f"{check} --set rounds=1 || test $? = 1\n{rest}", seconds=400)
    output = machines.server.output()
    assert "Rehearsal  5 sites" in output and re.search("round 1 of 1: . accepted.*still calibrating", output)
    assert len((home / "predictions.csv").read_text().splitlines()) == 1 + 36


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
