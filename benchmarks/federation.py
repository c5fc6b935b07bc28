"""A real server, with its sites invited."""

import subprocess
from pathlib import Path

from benchmarks.figures import NotMeasured
from benchmarks.processes import Processes, free_address

LARGE = {"task": "cifar10", "model": "resnet18"}  # 44.8 MB
SMALL = {"task": "cifar10", "model": "resnet8"}  # 0.3 MB


def serve(
    processes: Processes, sites: int, task: str, **settings: object
) -> tuple[subprocess.Popen[bytes], list[Path]]:
    """The server's process, and the invites."""
    try:
        from coward_server.admin import init
        from coward_server.admin import sites as site_admin
    except ModuleNotFoundError as error:
        raise NotMeasured(f"the server needs {error.name}") from None

    settings |= {"address": free_address(), "metrics_address": free_address(), "gather_seconds": 600, "device": "cpu"}
    folder = init.create(processes.home / "federation", task, [f"{key}={value}" for key, value in settings.items()])
    invites = [processes.home / "invites" / f"{number:04}.invite" for number in range(sites)]
    for file in invites:
        site_admin.invite_to_file(folder, file.stem, file)
    server = processes.module("server", "coward_cli", "serve", folder.root, "--stay")
    processes.await_text("server", "listening on")
    return server, invites
