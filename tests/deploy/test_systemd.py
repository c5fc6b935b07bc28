"""The systemd units, with this environment in the place of the one that they name."""

import re
import subprocess
import sys

import pytest
import typer

from coward_cli.main import app
from rig import ROOT, program


@pytest.mark.parametrize(("unit", "name"), [("coward-server", "coward-server"), ("coward-site@", "coward-site@a")])
def test_a_unit_verifies_and_its_flags_exist(tmp_path, unit, name):
    text = (ROOT / f"deploy/systemd/{unit}.service").read_text()
    (tmp_path / f"{unit}.service").write_text(text.replace("/opt/coward", sys.prefix))
    command = [program("systemd-analyze"), "verify", tmp_path / f"{name}.service"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "coward-" not in done.stderr, done.stderr
    verb = re.search(r"bin/coward (\w+)", text)[1]
    known = {flag for item in typer.main.get_command(app).commands[verb].params for flag in item.opts}
    assert set(re.findall(r"--[a-z-]+", text)) <= known
