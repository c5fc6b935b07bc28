"""Flower's deployment runtime on loopback: a SuperLink, a SuperNode for each site, and `FedAvg`."""

import shutil
from pathlib import Path

from safetensors.torch import save_file

from benchmarks.figures import NotMeasured, round_seconds
from benchmarks.processes import Processes, free_address, round_starts
from coward.states import State

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
}


def round_of(state: State, sites: int, rounds: int) -> float:
    with Processes(**OFFLINE) as processes:
        if not shutil.which("flower-superlink", path=processes.environment["PATH"]):
            raise NotMeasured("Flower is not installed")
        processes.environment["FLWR_HOME"] = str(processes.home)
        link = free_address()
        (processes.home / "config.toml").write_text(f'[superlink.bench]\naddress = "{link}"\ninsecure = true\n')
        processes.start("link", "flower-superlink", "--insecure", *_bound(link))
        processes.await_text("link", link.partition(":")[2])
        for site in range(sites):
            processes.start(str(site), "flower-supernode", "--insecure", "--superlink", link, *_bound(free_address()))
        for site in range(sites):
            processes.await_text(str(site), "SuperNode ID")
        save_file(state, file := processes.home / "state.safetensors")
        app, config = Path(__file__).with_name("flower_app"), f"sites={sites} rounds={rounds} state='{file}'"
        run = processes.start("run", "flwr", "run", app, "bench", "--stream", "--run-config", config)
        return round_seconds(round_starts(processes.finish("run", run)))


def _bound(address: str) -> list[str]:
    host, _, port = address.partition(":")
    return ["--host", host, "--port", port]
