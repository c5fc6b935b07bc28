"""Commands that must answer without loading torch."""

import sys
from collections.abc import Iterator

from benchmarks.federation import SMALL, serve
from benchmarks.figures import Figure, seconds
from benchmarks.processes import Processes


def measure() -> Iterator[Figure]:
    with Processes() as processes:

        def python(*arguments: str) -> float:
            return seconds(lambda: processes.finish("run", processes.start("run", sys.executable, *arguments)))

        serve(processes, 1, **SMALL)
        torch = python("-c", "import torch")
        for command in (["--help"], ["status", "federation"], ["invite", "federation", "a", "--out", "a.invite"]):
            python("-X", "importtime", "-m", "coward_cli", *command)
            loads = "imports" if " torch\n" in processes.log("run") else "does not import"
            again = ["--replace"] if command[0] == "invite" else []
            took = python("-m", "coward_cli", *command, *again)
            yield Figure(f"`coward {command[0]}`, which {loads} torch", took, "`import torch`", torch)
