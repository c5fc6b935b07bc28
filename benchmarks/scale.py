"""The server under `coward`, as the federation grows tenfold."""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.federation import LARGE, SMALL, serve
from benchmarks.figures import Figure, round_seconds
from benchmarks.processes import Processes, round_starts


def memory() -> Iterator[Figure]:
    many, few = (_run(sites, **LARGE, clients_per_round=sites, rounds=2)[1] for sites in (100, 10))
    yield Figure("Server's peak memory, 100 sites a round, 45 MB", many, "10 sites", few, most=1.3, unit="MB")


def crowd() -> Iterator[Figure]:
    (many, more), (few, less) = (_run(sites, **SMALL, clients_per_round=sites // 10, rounds=8) for sites in (1000, 100))
    what, beside = "1,000 sites connected, 100 a round, `resnet8`", "100 connected, 10 a round"
    yield Figure(what, round_seconds(many), beside, round_seconds(few), most=12)
    yield Figure("The server's peak memory in those runs", more, beside, less, unit="MB")


def _run(sites: int, **settings: object) -> tuple[list[float], float]:
    """When the rounds started, and the server's peak resident megabytes."""
    with Processes() as processes:
        server, invites = serve(processes, sites, **settings)
        processes.finish("crowd", processes.module("crowd", "benchmarks.crowd", invites[0].parent))
        (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())
        return round_starts(processes.log("crowd")), int(peak) * 1024 / 1e6
