"""The demo's child processes. None of them outlives it, however it ends."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from coward.errors import CowardError

# Each child runs its module as `python -m` would, and exits when its standard input closes, which the system does
# even if the demo is killed outright.
_TETHERED = """
import os, runpy, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


class Processes:
    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        logs.mkdir(exist_ok=True)

    def start(self, name: str, module: str, *arguments: object) -> None:
        # One thread each, as they share the processor; and loopback is never reached through a proxy.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "no_proxy": "*"}
        with (self._logs / f"{name}.log").open("wb") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-P", "-c", _TETHERED, module, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,  # Ctrl-C goes to the demo alone
            )

    def all_done(self) -> bool:
        """Raises `CowardError`, with its last words, if a process has failed."""
        for name, process in self._running.items():
            if status := process.poll():
                last = (self._logs / f"{name}.log").read_text().strip().rpartition("\n")[2]
                raise CowardError(f"the demo's {name} exited with status {status}: {last}")
        return all(process.returncode == 0 for process in self._running.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._running.values():
            process.kill()
        for process in self._running.values():
            process.communicate()
