"""The parent of the demo's server and sites. It loads torch once and forks each of them, as loading takes seconds.

Its standard input is one line of JSON, which maps each log file to a module and its arguments. When that input
closes, as it does even if the demo is killed outright, it ends them all.
"""

import json
import multiprocessing
import os
import runpy
import sys
from multiprocessing.connection import wait
from pathlib import Path

import torch


def _run(log: Path, command: list[str]) -> None:
    with log.open("wb") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    sys.argv = command
    runpy.run_module(command[0], run_name="__main__")


def main() -> None:
    """Prints why, if a process fails."""
    torch.optim.SGD([torch.zeros(1)], lr=1)  # the first optimiser loads another large part of torch
    fork = multiprocessing.get_context("fork")
    commands = json.loads(sys.stdin.readline() or "{}")
    running = {log: fork.Process(target=_run, args=(Path(log), command)) for log, command in commands.items()}
    try:
        for process in running.values():
            process.start()
        while running and sys.stdin not in wait([sys.stdin, *(process.sentinel for process in running.values())]):  # type: ignore[list-item]
            for log, process in list(running.items()):
                if process.exitcode:
                    last = Path(log).read_text().strip().rpartition("\n")[2]
                    sys.exit(f"{Path(log).stem} exited with status {process.exitcode}: {last}")
                if process.exitcode == 0:
                    del running[log]
    finally:
        for child in multiprocessing.active_children():
            child.kill()
            child.join()


if __name__ == "__main__":
    main()
