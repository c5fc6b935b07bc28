import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rig import PATIENCE, until

DEMO = [sys.executable, "-m", "coward_cli", "demo", "--out"]


def test_the_demo_catches_its_attacker(tmp_path):
    shown = subprocess.run([*DEMO, tmp_path], capture_output=True, text=True, check=True).stdout
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["accuracy"] >= 0.93 and result["attack_success"] <= 0.05
    assert result["true_positive_rate"] >= 0.9 and result["false_positive_rate"] <= 0.1
    assert "Caught          site-6" in shown and "site-6 is withdrawn" in shown


@pytest.mark.slow
def test_undefended_the_same_attack_succeeds(tmp_path):
    subprocess.run([*DEMO, tmp_path, "--defence", "none"], check=True)
    assert json.loads((tmp_path / "result.json").read_text())["attack_success"] >= 0.8


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_demo(tmp_path, ending):
    def children(pid):
        found = [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        return found + [grandchild for child in found for grandchild in children(child)]

    def alive(pid):
        return subprocess.run(["grep", "-qsE", r"^State:\s+[^Z[:space:]]", f"/proc/{pid}/status"]).returncode == 0

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DEMO, tmp_path], start_new_session=True, text=True, **pipes) as demo:
        next(line for line in demo.stdout if line.startswith("round"))
        started = children(demo.pid)
        os.killpg(demo.pid, ending)
        assert "Traceback" not in demo.communicate(timeout=PATIENCE)[1]
    assert len(started) >= 7
    until(lambda: not any(map(alive, started)), seconds=20)
