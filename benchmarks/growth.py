"""What must not grow with a federation's history, a site's images, or a model's frozen base."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from subprocess import Popen
from timeit import repeat

import numpy as np
from PIL import Image
from torch import nn

import coward
from benchmarks.federation import SMALL, serve
from benchmarks.figures import Figure
from benchmarks.processes import Processes
from coward.tasks.tuning import tuned
from coward_server.admin import init
from coward_server.admin.status import read_status
from coward_server.config.in_force import InForce
from coward_server.metrics import Meter
from coward_server.rounds.client_manager import ClientManager
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import EvaluationRecord, VerdictRecord

WIDTH, LAYERS = 2000, 25  # 400 MB


def _adapted(width: int) -> coward.Task:
    def model() -> nn.Module:
        hidden = [nn.Linear(width, width) for _ in range(LAYERS)]
        layers = nn.Sequential(nn.Flatten(), nn.Linear(64, width), *hidden, nn.Linear(width, 10))
        return tuned(layers, "lora", [str(len(layers) - 1)])

    return coward.Task(model=model, input_shape=(1, 8, 8), classes=list("0123456789"))


wide, narrow = _adapted(WIDTH), _adapted(16)


def history() -> Iterator[Figure]:
    long, short = _reading_milliseconds(2000), _reading_milliseconds(200)
    for what in long:
        yield Figure(f"{what} at 2,000 rounds of 100 sites", long[what], "200 rounds", short[what], most=2, unit="ms")


def images() -> Iterator[Figure]:
    task = {"task": "squeezenet1_1", "image_size": 96, "classes": "0,1"}
    many, few = (_peaks(count, 96, 2, [], **task, defence="none")[1] for count in (5000, 500))
    yield Figure("A site's peak memory with 5,000 images of 96 x 96", many, "500", few, most=1.3, unit="MB")


def base() -> Iterator[Figure]:
    large, small = (
        _peaks(40, 8, 10, ["--task", task], task=task)[0] for task in (f"{__name__}:wide", f"{__name__}:narrow")
    )
    size = 4 * LAYERS * WIDTH**2 / 1e6
    yield Figure("What a frozen base adds to the server's peak memory", large - small, "the base", size, 2.5, "MB")


def _reading_milliseconds(rounds: int) -> dict[str, float]:
    with Processes() as processes:
        folder, meter = init.create(processes.home / "federation", SMALL["task"], []), Meter()
        _fill(folder, rounds)
        with meter.exporting(folder.ledger, InForce(folder, folder.settings()), ClientManager(1)):
            work = {"Status": lambda: read_status(folder), "A scrape": lambda: list(meter.registry.collect())}
            return {what: 1000 * min(repeat(call, number=1, repeat=20)) for what, call in work.items()}


def _fill(folder: Folder, rounds: int) -> None:
    ledger, sites = folder.ledger, [f"site-{number}" for number in range(100)]
    scores = {"collision": 0.1234567, "direction": 1.0234567, "contribution": 0.2345678}
    found = {"outcome": "accepted", "reason": "", "flagged": False, "aggregated": True, "scores": scores}
    with ledger.transaction():
        first = ledger.head()
        for site in sites:
            ledger.admit(site, site, "")
        for number in range(1, rounds + 1):
            verdicts = [VerdictRecord(round=number, client=site, thresholds=scores, **found) for site in sites]
            ledger.commit(replace(first, number=number, parent=number - 1), verdicts)
            ledger.add_evaluations(EvaluationRecord(number, site, 1 / number, []) for site in sites)


def _peaks(count: int, side: int, labels: int, flags: list[str], **settings: object) -> tuple[float, float]:
    """The server's and its one site's, in megabytes, over two rounds."""
    with Processes() as processes:
        for number in range(count):
            (place := processes.home / "images" / str(number % labels)).mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(number).integers(256, size=(side, side, 3), dtype="uint8")
            Image.fromarray(pixels).save(place / f"{number}.jpg")
        settings |= {"rounds": 2, "clients_per_round": 1, "training.epochs": 1, "training.rate": 0.001}
        processes.environment["XDG_CACHE_HOME"] = str(processes.home)
        server, (invite,) = serve(processes, 1, **settings)
        site, peak = processes.module("site", "coward_cli", "join", invite, "--data", "images", *flags), 0.0
        while site.poll() is None:
            peak = max(peak, _peak(site))
            time.sleep(0.1)
        processes.finish("site", site)
        return _peak(server), peak


def _peak(process: Popen[bytes]) -> float:
    found = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[0]) * 1024 / 1e6 if found else 0.0
