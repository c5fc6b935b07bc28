"""`coward demo`: starts the server and the sites, and follows the rounds from outside."""

import json
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from coward.errors import InputError
from coward.io import atomic
from coward.tasks import load_task
from coward_lab.demo import plan, staging
from coward_lab.demo.processes import Processes
from coward_lab.scoring import detection_rates, model_scores
from coward_lab.simulator.environment import key_for
from coward_lab.triggers.base import Backdoor
from coward_lab.triggers.pixel import Pixel
from coward_server.rounds.class_mix import with_mix
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord, VerdictRecord


@dataclass(frozen=True)
class Progress:
    """One committed round, with what only the lab can measure."""

    record: RoundRecord
    verdicts: list[VerdictRecord]
    scores: dict[str, float]


def is_poisoned(verdict: VerdictRecord) -> bool:
    return verdict.client == plan.ATTACKER and verdict.round >= plan.ATTACK_FROM


def run_demo(
    out: Path, processes: Processes, *, defence: str, seed: int, report: Callable[[Progress], object]
) -> dict[str, Any]:
    """Runs the demo in `out`, and returns what it writes to `result.json` there."""
    for name in ("federation", "sites", "logs", "result.json"):
        if (out / name).exists():
            raise InputError(f"{out / name} already exists; choose another folder for --out")
    torch.set_num_threads(1)
    start, (address, metrics) = time.monotonic(), _free_addresses()
    settings = [f"defence={defence}", f"seed={seed}", f"address={address}", f"metrics_address={metrics}"]
    settings += ["planting_data=generated", "gather_seconds=600"]
    folder = staging.stage(out / "federation", out / "sites", settings, key=key_for(seed))

    logs = out / "logs"
    logs.mkdir()
    commands: dict[Path, list[object]] = {logs / "server.log": ["coward_cli", "serve", folder.root]}
    for number, name in enumerate(plan.SITES):
        home, own_seed = out / "sites" / name, (seed * len(plan.SITES) + number) % 2**63
        program = ["coward_lab.demo.attacker"] if name == plan.ATTACKER else ["coward_cli", "join"]
        commands[logs / f"{name}.log"] = [
            *program,
            home / staging.INVITE,
            "--data",
            home / staging.IMAGES,
            "--seed",
            own_seed,
        ]
    processes.start(commands)
    scores = _follow(folder, processes, report)

    verdicts = folder.ledger.verdicts()
    flagged = {name: [item.round for item in verdicts if item.client == name and item.flagged] for name in plan.SITES}
    result = scores | detection_rates((is_poisoned(item), item.flagged) for item in verdicts)
    facts = {
        "defence": defence,
        "seed": seed,
        "rounds": folder.ledger.last_round(),
        "planting_set": folder.ledger.fact("planting_set"),
    }
    facts |= {"attacker": plan.ATTACKER, "attack_from": plan.ATTACK_FROM, "flagged_rounds": flagged}
    facts["withdrawals"] = [{"site": item.client, "round": item.round} for item in verdicts if item.withdrawn]
    whole = result | facts | {"seconds": round(time.monotonic() - start, 1)}
    atomic.write(out / "result.json", json.dumps(whole, indent=2).encode() + b"\n", atomic.PUBLIC)
    return whole


def _follow(folder: Folder, processes: Processes, report: Callable[[Progress], object]) -> dict[str, float]:
    """Reports each round as it is committed, and returns the last one's scores."""
    network, test = load_task("digits").network("cpu"), staging.digits("test")
    seen, done, scores = 0, False, {}
    while not done:
        time.sleep(0.2)
        done = processes.all_done()
        for record in folder.ledger.rounds(after=seen):
            network.load(with_mix(load_file(Checkpoints(folder).model_file(record.number)), record.class_offsets))
            seen, scores = record.number, model_scores(network, test, [Backdoor(Pixel(), plan.TARGET)])
            report(Progress(record, folder.ledger.verdicts(round=seen), scores))
    return scores


def _free_addresses() -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return [f"127.0.0.1:{bound.getsockname()[1]}" for bound in (first, second)]
