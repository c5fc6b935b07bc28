"""A round of a 45 MB model with four sites that send it straight back, each in a process of its own."""

import sys
import time
from collections.abc import Iterator
from functools import cache

from benchmarks.federation import LARGE, serve
from benchmarks.figures import Figure, round_seconds
from benchmarks.others import bare, flower, nvflare
from benchmarks.processes import Processes, round_starts

SITES, ROUNDS = 4, 10
WHAT = "A round of 45 MB, 4 sites, TLS, committed"


def beside_bare_streams() -> Iterator[Figure]:
    yield Figure(WHAT, coward_round(), "bare gRPC streams, TLS", bare.round_of(SITES, ROUNDS), most=2.5)


def beside_flower() -> Iterator[Figure]:
    theirs = flower.round_of(SITES, 3)
    yield Figure(WHAT, coward_round(), "Flower's deployment runtime, no TLS", theirs, most=0.1)


def beside_nvflare() -> Iterator[Figure]:
    theirs = nvflare.round_of(SITES, 5)
    yield Figure(WHAT, coward_round(), "NVFlare's proof-of-concept deployment, TLS", theirs, most=1)


@cache
def coward_round() -> float:
    with Processes() as processes:
        _, invites = serve(processes, SITES, **LARGE, defence="none", rounds=ROUNDS, clients_per_round=SITES)
        sites = {invite.stem: processes.module(invite.stem, "benchmarks.transport", invite) for invite in invites}
        logs = [processes.finish(*site) for site in sites.items()]
        return round_seconds(round_starts(logs[0]))


def _site(invite: str) -> None:
    from coward.tasks import load_task
    from coward_client import connect

    model = load_task(LARGE["task"], LARGE["model"]).model()
    with connect(invite) as federation:
        for round in federation.rounds(model):
            print("round starts", time.time(), flush=True)
            round.submit()


if __name__ == "__main__":
    _site(sys.argv[1])
