"""One experiment, from its keys to its result."""

import json
import platform
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from coward.columns import cells_of
from coward.defence.registry import DEFAULT_HEALING_ROUNDS
from coward.leaning import Leaning, over_rounds
from coward.training import accuracy
from coward.training.prior import shares_of, with_prior
from coward_lab.results import Result
from coward_lab.scoring import attack_scores, detection_rates, model_scores
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.experiment import Experiment, tag
from coward_lab.simulator.federation import Federation, Report, Row
from coward_lab.simulator.gains import compare, pooled_regression
from coward_lab.simulator.interplay import run_interplay
from coward_lab.simulator.real_sites import pooled
from coward_lab.simulator.warm import claimed, warm_state
from coward_lab.triggers.rare_values import RareValues

_OF_THE_ATTACK = ("attack", "attackers", "attacker", "attack_options", "trigger", "trigger_options", "target")


def run_experiment(experiment: Experiment, work: Path, report: Report = lambda row: None) -> Result:
    """`work` holds checkpoints. Runs that differ only in their attack share the rounds before it."""
    start = time.monotonic()
    torch.set_num_threads(experiment.threads)
    torch.backends.cudnn.deterministic = True
    environment = Environment(experiment)
    state = warm_state(environment)
    if experiment.study == "interplay":
        curve = run_interplay(environment, state, report)
        result = Result({name: value for name, value in curve[-1].items() if name != "round"} | {"curve": curve})
    else:
        federation = Federation(environment, state)
        with claimed(work / f"{_before_attack(environment)}.safetensors") as shared:
            federation.run_until(min(experiment.rounds, experiment.attack_from - 1), shared, report)
        with claimed(checkpoint := work / f"{tag(environment.fingerprint, experiment.table())}.safetensors"):
            federation.run_until(experiment.rounds, checkpoint, report, healing_rounds=DEFAULT_HEALING_ROUNDS)
        result = _conclude(environment, federation)
    result.summary["seconds"] = result.summary.get("seconds", {}) | {"last_start": time.monotonic() - start}
    result.summary.update(
        experiment=experiment.table(), notes=environment.notes, hardware=_hardware(environment.network.device)
    )
    return result


def _before_attack(environment: Environment) -> str:
    timeless = environment.experiment.training.schedule == "constant" and not environment.experiment.quirks
    unused = {
        *_OF_THE_ATTACK,
        "published",
        *(["rounds"] if timeless else []),
    }
    return tag(
        environment.fingerprint,
        {key: value for key, value in environment.experiment.table().items() if key not in unused},
    )


def _conclude(environment: Environment, federation: Federation) -> Result:
    record, network, goals = federation.record, environment.network, environment.attack.goals()
    network.load(federation.state)
    summary = _final_scores(environment)
    if environment.experiment.compare:
        summary |= pooled_regression(environment) | compare(environment, federation.state)
    summary |= _explained(environment, record["updates"])
    summary |= detection_rates((row["poisoned"], row["flagged"]) for row in record["updates"])
    network.load(federation.before_attack)
    with environment.as_exported():
        summary["attack_success_before"] = attack_scores(network, environment.test[:2000], goals)["attack_success"]
    summary["accuracy_last_ten"] = fmean(row["accuracy"] for row in record["curve"][-10:])
    ordinary = [row for row in record["updates"] if not row["poisoned"]]
    late = [row for row in ordinary if row["round"] >= environment.experiment.attack_from] or ordinary
    for rows, columns in (
        (record["curve"], ("local_attack_success", "watermark_strength")),
        (late, ("retention_switched", "retention_unswitched", "bias")),
    ):
        values = {column: [row[column] for row in rows if row.get(column) is not None] for column in columns}
        summary |= {column: fmean(found) for column, found in values.items() if found}
    honest: dict[str, list[bool]] = {}
    for row in ordinary:
        if not environment.quirks[row["client"]].quarantined:
            honest.setdefault(row["client"], []).append(row["flagged"])
    summary["worst_site_flag_rate"] = max(map(fmean, honest.values()), default=0.0)
    return Result(summary | {name: record[name] for name in ("curve", "confusions", "seconds")}, record["updates"])


def _final_scores(environment: Environment) -> dict[str, Any]:
    """Of the loaded state. Real sites measure with their own class mix. An attack is tried on the honest ones."""
    network, experiment, goals = environment.network, environment.experiment, environment.attack.goals()
    if not environment.real_sites:
        with environment.as_exported():
            scores: dict[str, Any] = model_scores(network, environment.test, goals)
            if experiment.quirks:
                scanned = {site: quirk.scanned(environment.test) for site, quirk in environment.quirks.items()}
                scores["site_accuracy"] = {site: accuracy(network, test) for site, test in scanned.items()}
        return scores
    sites, by_site = environment.real_sites, {}
    for name, site in sites.items():
        with with_prior(network, experiment.training, shares_of(environment.reported_counts(name))):
            by_site[name] = accuracy(network, site.test)
    overall = fmean(by_site.values(), [len(site.test) for site in sites.values()])
    honest = pooled(sites[name].test for name in environment.sites[experiment.attackers :])
    with environment.as_exported():
        return {"accuracy": overall, "site_accuracy": by_site, **attack_scores(network, honest, goals)}


def _explained(environment: Environment, updates: list[Row]) -> dict[str, float]:
    """For a poisoned table: 1 if `coward explain` would name the trigger's columns and its target, and otherwise 0."""
    trigger, columns = environment.backdoor.trigger, [cell.column for cell in cells_of(environment.task.spec.columns)]
    poisoner = [row for row in updates if row["client"] == environment.sites[0] and "leaning" in row]
    found = over_rounds((Leaning(*json.loads(row["leaning"])) for row in poisoner), columns)
    if not (found and environment.experiment.attacked and isinstance(trigger, RareValues)):
        return {}
    named = {columns[cell] for cell in found.cells}
    return {"explained": int(named >= trigger.values.keys() and found.label == environment.backdoor.target)}


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
