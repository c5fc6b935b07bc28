"""A round of a 45 MB model, or of its adapters, with four processes as sites that send it straight back."""

import sys
import time
from collections.abc import Iterator
from functools import cache

from safetensors.torch import save_file

from benchmarks.federation import LARGE, serve
from benchmarks.figures import Figure, round_seconds
from benchmarks.others import bare, flower, nvflare
from benchmarks.processes import Processes, round_starts
from coward.tasks import Task, load_task

SITES, ROUNDS = 4, 10
WHAT = "A round of 45 MB, 4 sites, TLS, committed"


def beside_bare_streams() -> Iterator[Figure]:
    yield Figure(WHAT, coward_round("full"), "bare gRPC streams, TLS", bare.round_of(SITES, ROUNDS), most=2)


def beside_flower() -> Iterator[Figure]:
    for tune, what in (("full", WHAT), ("lora", "The same under LoRA, where both send the shared tensors alone")):
        theirs = flower.round_of(_task(tune).network("cpu").shared(), SITES, 3)
        yield Figure(what, coward_round(tune), "Flower's deployment runtime, no TLS", theirs, most=0.1)


def beside_nvflare() -> Iterator[Figure]:
    theirs = nvflare.round_of(SITES, 5)
    yield Figure(WHAT, coward_round("full"), "NVFlare's proof-of-concept deployment, TLS", theirs, most=1)


@cache
def coward_round(tune: str) -> float:
    with Processes() as processes:
        processes.environment["XDG_CACHE_HOME"] = str(processes.home)
        save_file(_task("full").first_state(0), weights := processes.home / "weights.safetensors")
        settings = {"tune": tune, "initial_weights": weights, "rounds": ROUNDS, "clients_per_round": SITES}
        _, invites = serve(processes, SITES, **LARGE, defence="none", **settings)
        sites = {file.stem: processes.module(file.stem, "benchmarks.transport", file, tune) for file in invites}
        logs = [processes.finish(*site) for site in sites.items()]
        return round_seconds(round_starts(logs[0]))


def _task(tune: str) -> Task:
    return load_task(LARGE["task"], LARGE["model"], tune=tune, pretrained=True)


def _site(invite: str, tune: str) -> None:
    from coward_client import connect

    model = _task(tune).model()
    with connect(invite) as federation:
        for round in federation.rounds(model):
            print("round starts", time.time(), flush=True)
            round.submit()


if __name__ == "__main__":
    _site(*sys.argv[1:])
