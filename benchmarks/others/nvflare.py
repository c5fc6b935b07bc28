"""NVFlare's proof-of-concept deployment. It listens on every interface, so it runs in namespaces of its own."""

import os
import shutil
import subprocess
from pathlib import Path

from benchmarks.figures import NotMeasured, round_seconds
from benchmarks.processes import Processes, round_starts

APART = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def round_of(sites: int, rounds: int) -> float:
    if not (environment := os.environ.get("NVFLARE_VENV")):
        raise NotMeasured("install nvflare 2.9 and torch in a virtual environment, and name it in `NVFLARE_VENV`")
    if not shutil.which("ip") or subprocess.run([*APART, "true"]).returncode:
        raise NotMeasured("it needs `ip`, and the right to make namespaces")
    with Processes(PATH=f"{Path(environment).resolve()}/bin:{os.environ['PATH']}", PYTHONPATH="") as processes:
        home = processes.home
        processes.environment |= {"HOME": str(home), "NVFLARE_POC_WORKSPACE": str(home / "workspace")}
        shutil.copytree(Path(__file__).with_name("nvflare_job"), home, dirs_exist_ok=True)
        script = f"ip link set lo up && python job.py {sites} {rounds}"
        log = processes.finish("job", processes.start("job", *APART, "sh", "-c", script))
        if len(starts := round_starts((home / "starts.log").read_text())) < rounds:
            raise RuntimeError(f"NVFlare stopped after {len(starts)} rounds:\n{log}")
        return round_seconds(starts)
