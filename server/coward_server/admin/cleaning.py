"""The model that leaves: a committed one, with the watermark's effect on ordinary inputs trained out."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from coward.data import Examples
from coward.defence import Defence, Method
from coward.defence.registry import DEFENCES, PLANTING
from coward.errors import InputError
from coward.network import Network
from coward.network.tracing import layers_at_work
from coward.states import State
from coward.tasks.building import build_task
from coward.tasks.tuning import without_idle_adapters
from coward.training import accuracy
from coward.watermark.removal import NEGLIGIBLE, effect
from coward_server.rounds.blueprint import Blueprint, planting_set
from coward_server.rounds.class_mix import Offsets, with_mix
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord

log = logging.getLogger(__name__)

MOST_INPUTS, FEWEST_INPUTS = 2000, 100
MEASURED_BYTES = 1 << 31  # of activations, in all: a larger model is measured on fewer inputs
TOLERATED_LOSS = 0.01  # of accuracy


def clean_state(folder: Folder, record: RoundRecord, data: Path | None = None) -> tuple[State, str]:
    """The round's whole model with its class mix, and a sentence on its watermark, as measured on any `data`."""
    state, note = _without_watermark(folder, record, data)
    return with_mix(state, record.class_offsets), note


def _without_watermark(folder: Folder, record: RoundRecord, data: Path | None) -> tuple[State, str]:
    checkpoints, settings, spec = Checkpoints(folder), folder.settings(), folder.task_spec()
    state = checkpoints.load(record)
    if spec.tune == "lora" and "adapted" not in spec.details:  # its adapters were placed with no trial
        network = build_task(spec, own=spec.task).network("cpu")
        state = without_idle_adapters(state, layers_at_work(network.model, lambda: network(network.kind.example())))
    used = folder.ledger.defences_before(record.number)
    if not (names := [name for name in used if name in PLANTING or name not in DEFENCES]):
        return state, "No watermark was planted."
    task = build_task(spec, own=spec.task)
    network = task.network(settings.device)
    network.load(state)
    methods = {name: _method(folder, network, name) for name in names}
    planted = {name: method for name, method in methods.items() if used[name] or method.plants}
    lasting = "".join(
        f" What the defence {name} planted is still in the model, as it does not say how to find it."
        for name, method in planted.items()
        if not method.marks
    )
    defences = [_resumed(folder, network, method, record) for method in planted.values() if method.marks]
    if not defences:
        return state, lasting.strip() or "No watermark was planted."
    log.info("cleaning the watermark out of round %d's model", record.number)
    shared = network.schema.conform(state)
    if data and len(examples := task.read(data, split="validation").examples) >= FEWEST_INPUTS:
        count = max(2 * FEWEST_INPUTS, min(MOST_INPUTS, MEASURED_BYTES // network.example_bytes))
        cleaned, note = _measured(
            network,
            shared,
            defences,
            list(planted.values()),
            examples.sample(count, 0).in_memory(),
            record.class_offsets,
        )
    else:
        cleaned = _cleaned(shared, defences, None)
        note = (
            f"The watermark was trained out with no real {task.kind.noun}, so what is left of it was not measured; "
            f"that takes {FEWEST_INPUTS} of them in --data."
        )
    return state | cleaned, note + lasting


def _method(folder: Folder, network: Network, name: str) -> Method:
    """Only `coward` is cleaned on its planting set. The others' may be a download."""
    settings = folder.settings()
    options = settings.options_for(name) | (planting_set(folder, settings, name).options if name == "coward" else {})
    return Blueprint(folder.task_spec(), name, folder.key(), options, settings.server_step).method(network)


def _resumed(folder: Folder, network: Network, method: Method, record: RoundRecord) -> Defence:
    """With the history that it last had, where that is still kept."""
    defence, checkpoints = Defence(network.schema, method), Checkpoints(folder)
    earlier = (folder.ledger.round(number) for number in reversed(checkpoints.kept()) if number <= record.number)
    if latest := next((item for item in earlier if item.defence == method.name), None):
        with suppress(InputError, OSError):
            defence.load_state_dict(load_file(checkpoints.guard_file(latest.number)))
    return defence


def _cleaned(state: State, defences: Sequence[Defence], inputs: Tensor | None) -> State:
    for defence in defences:
        state = defence.clean(state, inputs)
    return state


def _measured(
    network: Network,
    state: State,
    defences: Sequence[Defence],
    methods: Sequence[Method],
    examples: Examples,
    mix: Offsets,
) -> tuple[State, str]:
    trial, lessons, marks = examples[::2], examples[1::2], [mark for method in methods for mark in method.marks]

    def measure(candidate: State) -> tuple[float, float]:
        network.load(with_mix(candidate, mix))
        return effect(network, marks, trial.batch()[0]), accuracy(network, trial)

    effect_before, accuracy_before = measure(state)
    found = f"The watermark's triggers divert {max(0, effect_before):.1%} of {len(trial)} ordinary {network.kind.noun}"
    if effect_before <= NEGLIGIBLE:
        return state, f"{found}, so the model is unchanged."
    for inputs in (lessons.batch()[0], None):
        effect_after, accuracy_after = measure(cleaned := _cleaned(state, defences, inputs))
        change = f"{max(0, effect_after):.1%}, and accuracy from {accuracy_before:.1%} to {accuracy_after:.1%}"
        if effect_after < effect_before and accuracy_after >= accuracy_before - TOLERATED_LOSS:
            return cleaned, f"{found}. Cleaning took that to {change}."
    return state, f"{found}. Cleaning would take that to {change}, so the model is unchanged."
