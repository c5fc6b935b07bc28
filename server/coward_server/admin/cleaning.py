"""The model that leaves: a committed one, with the watermark's effect on ordinary images trained out."""

import logging
from pathlib import Path

from safetensors.torch import load_file

from coward.data import Images, load_images
from coward.defences import build_method
from coward.network import Network
from coward.states import State
from coward.tasks.loading import restore_task
from coward.training import accuracy
from coward.watermark.removal import NEGLIGIBLE, Mark, effect, remove
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)

MOST_IMAGES, FEWEST_IMAGES = 2000, 100
TOLERATED_LOSS = 0.02  # of accuracy


def clean_state(folder: Folder, number: int, data: Path | None = None) -> tuple[State, str]:
    """Round `number`'s model, and a sentence on its watermark. `data`, or else `validation_data`, is measured on."""
    state = load_file(Checkpoints(folder).model_file(number))
    rounds = [record for record in folder.ledger.rounds() if record.number <= number]
    used = {record.defence for record in rounds if record.watermark_strength is not None}
    if not (planted := [name for name in ("coward", "coward-paper") if name in used]):
        return state, "No watermark was planted."
    settings, spec = folder.settings(), folder.ledger.task_spec()
    task = restore_task(spec.task, spec.model, spec.input_shape, spec.classes)
    network = task.network(settings.device)
    methods = (build_method(name, network, folder.key(), settings.options_for(name)) for name in planted)
    marks = [mark for method in methods for mark in method.marks]
    log.info("cleaning the watermark out of round %d's model", number)
    if path := data or (settings.validation_data and folder.locate(settings.validation_data)):
        images = load_images(path, name=spec.task, shape=task.input_shape, classes=task.classes, split="test")
        if len(images) >= FEWEST_IMAGES:
            return _measured(network, state, marks, images.sample(MOST_IMAGES, 0))
    note = f"The watermark was trained out, on synthetic images. Measuring its effect takes {FEWEST_IMAGES} real ones."
    return remove(network, state, marks), note


def _measured(network: Network, state: State, marks: list[Mark], images: Images) -> tuple[State, str]:
    trial, lessons = images[::2], images[1::2]

    def measure(candidate: State) -> tuple[float, float]:
        network.load(candidate)
        return effect(network, marks, trial.batch()[0]), accuracy(network, trial)

    effect_before, accuracy_before = measure(state)
    found = f"The watermark's triggers divert {max(0, effect_before):.1%} of ordinary images"
    if effect_before <= NEGLIGIBLE:
        return state, f"{found}, so the model is unchanged."
    cleaned = remove(network, state, marks, lessons.batch()[0])
    effect_after, accuracy_after = measure(cleaned)
    change = f"{max(0, effect_after):.1%}, and accuracy from {accuracy_before:.1%} to {accuracy_after:.1%}"
    if effect_after >= effect_before or accuracy_after < accuracy_before - TOLERATED_LOSS:
        return state, f"{found}. Cleaning would take that to {change}, so the model is unchanged."
    return cleaned, f"{found}. Cleaning took that to {change}."
