"""Child processes, which end with the benchmark that started them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

LONGEST_SECONDS = 900


class Processes(ExitStack):
    """Each runs in `home`, and writes to a log there."""

    def __init__(self, **environment: str) -> None:
        super().__init__()
        self.home = Path(self.enter_context(TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)))
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(
                [str(Path(__file__).parents[1]), *map(os.path.abspath, filter(None, sys.path))]
            ),
            "OMP_WAIT_POLICY": "PASSIVE",
            "GRPC_VERBOSITY": "NONE",
            **environment,
        }

    def start(self, name: str, *command: object) -> subprocess.Popen[bytes]:
        with (self.home / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                map(str, command), stdout=log, stderr=log, cwd=self.home, env=self.environment, start_new_session=True
            )
        self.callback(_end, process)
        return process

    def module(self, name: str, module: str, *arguments: object) -> subprocess.Popen[bytes]:
        return self.start(name, sys.executable, "-m", module, *arguments)

    def finish(self, name: str, process: subprocess.Popen[bytes], seconds: float | None = LONGEST_SECONDS) -> str:
        if process.wait(seconds):
            raise RuntimeError(f"{name} failed:\n{self.log(name)[-3000:]}")
        return self.log(name)

    def await_text(self, name: str, text: str) -> None:
        deadline = time.monotonic() + 120
        while text not in self.log(name):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{self.log(name)[-3000:]}")
            time.sleep(0.1)

    def log(self, name: str) -> str:
        return (self.home / f"{name}.log").read_text()


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def round_starts(log: str) -> list[float]:
    """From the lines `round starts TIME`."""
    return [float(part.split()[0]) for part in log.split("round starts ")[1:]]


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
