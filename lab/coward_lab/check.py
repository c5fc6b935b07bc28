"""`coward check`: a small rehearsal that says whether the defence works on a model, before anyone is invited."""

import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, median

from sklearn.metrics import roc_auc_score
from torch.utils.flop_counter import FlopCounterMode

from coward.data_sets import DATA_SETS
from coward.defence import Defence
from coward.defence.registry import UNPROTECTED, build_method, is_weak
from coward.defences.coward.config import DIRECTION
from coward.errors import InputError
from coward.io.wording import interval
from coward.network import Network
from coward.network.validation import check_trainable
from coward.tasks import Task
from coward.training import accuracy
from coward_lab.scoring import attack_scores, detection_rates, score_columns, suspicions
from coward_lab.simulator.environment import Environment, key_for, task_of
from coward_lab.simulator.experiment import Experiment
from coward_lab.simulator.federation import Federation, Report, Row
from coward_lab.triggers import USUAL

SITES = 5
REHEARSAL = (
    *(f"clients={SITES}", f"clients_per_round={SITES}", "alpha=5", "test_images=20", "final_images=200"),
    *("warm_epochs=0", "rounds=8", "training.batch_size=32"),
    *("attack=poisoning", "attack_from=1", "attacker.poisoned_share=0.25", "target=1"),
)
LARGEST_SIDE = 48
FORWARD_FLOPS = 8e11  # for all of the rehearsal's training, which then takes about half a minute on two cores
FEWEST_EXAMPLES, MOST_EXAMPLES = 200, 3000
TOOK = 0.5  # of triggered inputs go to the target


@dataclass(frozen=True, kw_only=True)
class Findings:
    parameters: int
    trainable: int
    model_bytes: int
    """Of the shared tensors."""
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
    scale: str = ""
    """How the rehearsal was made smaller than the federation."""


def check(experiment: Experiment, typed: Iterable[str], report: Report) -> Findings:
    """The keys that the user has `typed` stay as they are. The others are fitted to the model."""
    task = task_of(experiment)
    network = task.network(experiment.device)
    check_trainable(network)
    if not (network.classifies and task.kind.noun in USUAL and task.kind.has_watermark):
        return _without_rehearsal(task, experiment, "No rehearsal is made for this kind of model.")
    if experiment.data is None and experiment.task not in DATA_SETS:
        return _without_rehearsal(task, experiment, "Name a sample of data with --data, to rehearse an attack too.")
    if not experiment.attacked:
        raise InputError("a check needs an attacker")
    experiment, scale = _fitted(experiment, task, set(typed))
    environment = Environment(experiment)
    federation = Federation(environment, environment.first_state)
    with tempfile.TemporaryDirectory(prefix="coward-check-") as folder:
        federation.run_until(experiment.rounds, Path(folder) / "rehearsal.safetensors", report, saving=False)
    updates, curve, seconds = (federation.record[name] for name in ("updates", "curve", "seconds"))
    environment.network.load(federation.state)
    with environment.as_exported():
        success = attack_scores(environment.network, environment.test, environment.attack.goals())["attack_success"]
        final = accuracy(environment.network, environment.test)
    attacker = [row for row in updates if row["poisoned"]]
    since = max((row["round"] for row in attacker if row["withdrawn"]), default=0)
    figures = detection_rates((row["poisoned"], row["flagged"]) for row in updates) | {
        "images": len(environment.train),
        "sites": experiment.clients_per_round,
        "accuracy": final,
        "held_out": len(environment.test),
        "guessing": int(environment.test.labels.bincount().max()) / len(environment.test),
        "backdoor_success": fmean(row.get("local_attack_success", 0) for row in curve[len(curve) // 2 :]),
        "attack_success": success,
        "poisoned_in_model": sum(not row["flagged"] for row in attacker if row["round"] > since),
        "training_seconds": seconds["training"] / experiment.rounds,
    }
    findings = _findings(network, federation.defence, seconds["defence"] / experiment.rounds, scale)
    findings.rehearsal.update(figures)
    findings.scores.update(_separation([row for row in updates if row["round"] >= experiment.attack_from]))
    _judge(findings, environment)
    return findings


def _fitted(experiment: Experiment, task: Task, typed: set[str]) -> tuple[Experiment, str]:
    """Small enough to be quick. With words for what was reduced."""
    scale = ""
    if "trigger" not in typed:
        experiment = replace(experiment, trigger=USUAL[task.kind.noun])
    has_own_size = experiment.task in DATA_SETS or task.spec.is_own or task.kind.noun != "images"
    if not has_own_size and (side := max(task.input_shape[1:])) > LARGEST_SIDE:
        smaller = replace(
            experiment, image_size=[max(1, length * LARGEST_SIDE // side) for length in task.input_shape[1:]]
        )
        with suppress(InputError):  # some architectures take only their own size
            (trial := task_of(smaller)).network("cpu")
            task, experiment = trial, smaller
            scale = f"images of {task.input_shape[1]} x {task.input_shape[2]}"
    if "images" not in typed:
        network = task.network("cpu")
        with FlopCounterMode(display=False) as counter:
            network(network.kind.example())
        passes = experiment.rounds * experiment.training.epochs * max(1, counter.get_total_flops() / 2)
        experiment = replace(experiment, images=int(min(MOST_EXAMPLES, max(FEWEST_EXAMPLES, FORWARD_FLOPS / passes))))
    return experiment, scale


def _without_rehearsal(task: Task, experiment: Experiment, advice: str) -> Findings:
    network = task.network(experiment.device)
    method = build_method(experiment.defence, network, key_for(experiment.seed), experiment.defence_options)
    state = task.first_state(experiment.seed, Path(experiment.initial_weights) if experiment.initial_weights else None)
    defence = Defence(network.schema, method)
    for _ in range(30):  # the mark builds up over a federation's first rounds
        start = time.perf_counter()
        state = defence.plant(state)
        if not is_weak(defence.watermark_strength):
            break
    findings = _findings(network, defence, time.perf_counter() - start, "")
    if is_weak(defence.watermark_strength):
        findings.problems.append(f"The watermark does not take. {_more_to_train(experiment)}.")
    findings.advice.append(advice)
    return findings


def _findings(network: Network, defence: Defence, seconds: float, scale: str) -> Findings:
    parameters, blind = list(network.model.parameters()), [defence.protection.get(UNPROTECTED)]
    return Findings(
        parameters=sum(item.numel() for item in parameters),
        trainable=sum(item.numel() for item in parameters if item.requires_grad),
        model_bytes=sum(tensor.nbytes for tensor in network.shared().values()),
        watermark_strength=defence.watermark_strength,
        protection=defence.protection,
        defence_seconds=seconds,
        scale=scale,
        problems=[f"This model is unprotected against a site that poisons its data, as {why}." for why in blind if why],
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
    figures, experiment, classes = findings.rehearsal, environment.experiment, environment.task.classes
    learned = interval(figures["accuracy"], int(figures["held_out"]))[0] > figures["guessing"]
    if figures["poisoned_in_model"] > experiment.rounds / 4 and UNPROTECTED not in findings.protection:
        held = (
            f"The model ended with {figures['poisoned_in_model']} of the poisoner's {experiment.rounds} updates in it."
        )
        if max(figures["backdoor_success"], figures["attack_success"]) < TOOK:
            findings.problems.append(
                f"{held} Its backdoor had not taken either, so this shows little. {_more(findings)}."
            )
        elif findings.protection.get(DIRECTION):
            findings.problems.append(f"{held} Without {DIRECTION}, less can show it. {_more_to_train(experiment)}.")
        else:
            findings.problems.append(
                f"{held} {_more(findings)}. If it still gets through, do not rely on the defence here."
            )
    if figures["false_positive_rate"] > 0.15:
        steadier = f"--set training.rate={experiment.training.rate / 3:.2g}"
        findings.problems.append(f"Many honest updates were flagged. Steadier training helps: try {steadier}.")
    if not learned:
        start = (
            "" if experiment.initial_weights or environment.task.pretrained else ", or start from a pretrained model"
        )
        findings.advice.append(
            f"The model does no better than guessing yet. Check the labels and training.rate{start}."
        )
    each, recipe = len(environment.train) // experiment.clients_per_round, experiment.training
    if (size := recipe.batch_size_for(each)) < recipe.batch_size:
        findings.advice.append(f"A site with {each} examples takes batches of {size}, by training.fewest_batches.")
    if absent := sorted(set(range(len(classes))) - set(environment.train.labels.tolist())):
        findings.advice.append(f"The sample lacks {len(absent)} of the classes, such as {classes[absent[0]]}.")
    if findings.defence_seconds > max(30, 2 * figures["training_seconds"]):
        findings.advice.append(
            "The defence costs more than this training. Give the server a GPU, or use smaller inputs."
        )


def _more(findings: Findings) -> str:
    count = findings.rehearsal["images"]
    return (
        f"Sums tell more with more data and rounds: give a larger sample, with --set images={4 * count} --set rounds=16"
    )


def _more_to_train(experiment: Experiment) -> str:
    return "Let hidden layers train, with " + ("--set tune=lora" if experiment.tune == "head" else "requires_grad=True")
