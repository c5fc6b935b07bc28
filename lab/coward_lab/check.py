"""`coward check`: a small rehearsal that says whether the defence works on a model, before anyone is invited."""

import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from sklearn.metrics import roc_auc_score

from coward.defence import Defence
from coward.defences import build_method, is_weak
from coward.errors import InputError
from coward.network import Network
from coward.tasks.datasets import DATA_SETS
from coward.tasks.loading import load_task
from coward_lab.scoring import detection_rates, score_columns, suspicions
from coward_lab.simulator.environment import Environment, key_for
from coward_lab.simulator.experiment import Experiment
from coward_lab.simulator.federation import Federation, Report, Row

REHEARSAL = (
    *("clients=6", "clients_per_round=6", "images=900", "test_images=100", "warm_epochs=0", "rounds=12"),
    *("attack_from=9", "trigger=patch", "training.batch_size=32"),
    *("attacker.images=200", "attacker.epochs=8", "attacker.decay=1"),
)


@dataclass(frozen=True, kw_only=True)
class Findings:
    parameters: int
    trainable: int
    model_bytes: int
    watermark_strength: float | None
    protection: dict[str, str]
    """For each signal: nothing if it is at work on this model, or else why not."""
    defence_seconds: float
    """For a round. With no rehearsal, for planting alone."""
    rehearsal: dict[str, float] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each signal: the honest and the backdoored median, and the share of pairs that it orders rightly."""
    problems: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


def check(experiment: Experiment, report: Report) -> Findings:
    if experiment.data is None and experiment.task not in DATA_SETS:
        return _without_images(experiment)
    if not experiment.attacked:
        raise InputError("a check needs an attacker")
    environment = Environment(experiment)
    federation = Federation(environment, experiment, environment.method, environment.first_state)
    with tempfile.TemporaryDirectory(prefix="coward-check-") as folder:
        federation.run_until(experiment.rounds, Path(folder) / "rehearsal.safetensors", report)
    updates, curve, seconds = (federation.record[name] for name in ("updates", "curve", "seconds"))
    figures = detection_rates((row["poisoned"], row["flagged"]) for row in updates) | {
        "images": len(environment.train),
        "sites": experiment.clients_per_round,
        "accuracy": curve[-1]["accuracy"],
        "backdoor_success": max(row.get("local_attack_success", 0) for row in curve),
        "training_seconds": seconds["training"] / experiment.rounds,
    }
    findings = _findings(environment.network, federation.defence, seconds["defence"] / experiment.rounds)
    findings.rehearsal.update(figures)
    findings.scores.update(_separation([row for row in updates if row["round"] >= experiment.attack_from]))
    _judge(findings, environment)
    return findings


def _without_images(experiment: Experiment) -> Findings:
    task = load_task(experiment.task, experiment.model, classes=experiment.classes, image_size=experiment.image_size)
    network = task.network(experiment.device)
    method = build_method(experiment.defence, network, key_for(experiment.seed), experiment.defence_options)
    state = task.first_state(experiment.seed, Path(experiment.initial_weights) if experiment.initial_weights else None)
    defence = Defence(network.schema, method)
    for _ in range(30):  # the mark builds up over a federation's first rounds
        start = time.perf_counter()
        state = defence.plant(state)
        if not is_weak(defence.watermark_strength):
            break
    findings = _findings(network, defence, time.perf_counter() - start)
    findings.advice.append("Name a sample of images with --data, to rehearse honest and backdoored updates too.")
    return findings


def _findings(network: Network, defence: Defence, seconds: float) -> Findings:
    parameters = list(network.model.parameters())
    weak = "The watermark does not take. Leave more layers trainable, or set planting_data to varied, unrelated images."
    return Findings(
        parameters=sum(item.numel() for item in parameters),
        trainable=sum(item.numel() for item in parameters if item.requires_grad),
        model_bytes=sum(tensor.nbytes for tensor in network.state().values()),
        watermark_strength=defence.watermark_strength,
        protection=defence.protection,
        defence_seconds=seconds,
        problems=[weak] if is_weak(defence.watermark_strength) else [],
    )


def _separation(updates: list[Row]) -> dict[str, dict[str, float]]:
    found = {}
    for column in score_columns(updates):
        scored = [row for row in updates if column in row]
        honest, bad = ([row[column] for row in scored if row["poisoned"] == kind] for kind in (0, 1))
        if honest and bad:
            separation = float(roc_auc_score([row["poisoned"] for row in scored], suspicions(scored, column)))
            found[column[6:]] = {"honest": median(honest), "backdoored": median(bad), "separation": separation}
    return found


def _judge(findings: Findings, environment: Environment) -> None:
    figures, classes = findings.rehearsal, environment.task.classes
    if figures["backdoor_success"] < 0.5:
        findings.problems.append("The trial backdoor did not take, so this shows little. Try --set attacker.epochs=20.")
    elif figures["true_positive_rate"] < 0.75:
        findings.problems.append("Backdoored updates got through. Raise false_positive_budget, or give more images.")
    if figures["false_positive_rate"] > 0.15:
        findings.problems.append("Many honest updates were flagged. Lower training.rate, or give more images.")
    if figures["accuracy"] < 1.3 / len(classes):
        findings.advice.append("The model has hardly learned yet. Check training.rate, or start from initial_weights.")
    if absent := sorted(set(range(len(classes))) - set(environment.train.labels.tolist())):
        findings.advice.append(f"The sample lacks {len(absent)} of the classes, such as {classes[absent[0]]}.")
    if findings.defence_seconds > max(30, 2 * figures["training_seconds"]):
        findings.advice.append(
            "The defence costs more than this training. Give the server a GPU, or use smaller images."
        )
