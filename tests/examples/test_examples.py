"""The examples, as a user runs them."""

import re
import runpy
import secrets
import subprocess
import sys

import pytest
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import resnet18

from rig import ROOT, free_address
from rig.federation import KEY


def run(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_sites_own_loop(federation):
    rig = federation("digits", clients_per_round=1, quorum=1)
    rig.serve()
    last_loss = float(run("own_loop.py", rig.invite("a")).split()[-1])
    assert rig.outcomes(2) == {"a": "accepted"} and last_loss < 2


def test_the_library_in_another_server(monkeypatch, capsys):
    monkeypatch.setattr(secrets, "token_bytes", lambda count: KEY)
    runpy.run_path(ROOT / "examples/own_server.py")
    printed = capsys.readouterr().out
    assert "round 8: active" in printed and float(printed.split()[-1]) > 0.85


@pytest.mark.slow
def test_fine_tuning_on_folders(tmp_path):
    for split in ("train", "test"):
        for colour in ("blue", "red"):
            (folder := tmp_path / "images" / split / colour).mkdir(parents=True)
            for number in range(60):
                Image.new("RGB", (40, 30), colour).save(folder / f"{number}.jpg")
    save_file(resnet18().state_dict(), weights := tmp_path / "weights.safetensors")
    settings = ("rounds=2", f"address={free_address()}", f"metrics_address={free_address()}")
    printed = run(
        "finetune.py", tmp_path / "images", weights, "--out", tmp_path / "run", *(f"--set={item}" for item in settings)
    )
    assert "Wrote the model of round 2" in printed and "attack success" in printed


@pytest.mark.slow
def test_segmentation(tmp_path):
    settings = ("rounds=6", f"address={free_address()}", f"metrics_address={free_address()}")
    printed = run("segmentation.py", "--out", tmp_path / "run", "--no-attack", *(f"--set={item}" for item in settings))
    assert "no watermark applies" in printed and float(re.search(r"Dice (\S+),", printed)[1]) > 0.6
