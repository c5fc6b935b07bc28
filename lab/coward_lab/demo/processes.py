"""The demo's child processes. None of them outlives it, however it ends. Importing this does not import torch."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from coward.errors import CowardError


class Processes:
    """Make it early: its launcher loads torch while the caller does."""

    def __init__(self) -> None:
        # One thread each, as they share the processor; and loopback is never reached through a proxy.
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "no_proxy": "*"}
        self._launcher = subprocess.Popen(
            [sys.executable, "-P", "-m", "coward_lab.demo.launcher"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            start_new_session=True,  # Ctrl-C goes to the demo alone
        )
        self._started = False

    def start(self, commands: Mapping[Path, Sequence[object]]) -> None:
        """Runs each module with its arguments, as `python -m` would, writing to its log file."""
        self._started = True
        print(
            json.dumps({str(log): list(map(str, command)) for log, command in commands.items()}),
            file=self._launcher.stdin,
            flush=True,
        )

    def all_done(self) -> bool:
        """Raises `CowardError`, with its last words, if a process has failed."""
        if self._launcher.poll():
            last = self._launcher.communicate()[1].strip().rpartition("\n")[2]
            raise CowardError(f"the demo stopped: {last or 'its launcher was killed'}")
        return self._launcher.returncode == 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self._started:
            self._launcher.kill()
        self._launcher.__exit__(None, None, None)  # closes its input, and waits
        if self._launcher.returncode < 0:  # it was killed, and could not end its children
            with suppress(ProcessLookupError):
                os.killpg(self._launcher.pid, signal.SIGKILL)
