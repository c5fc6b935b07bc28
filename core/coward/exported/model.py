"""Using an exported model: `coward.load`, and what `predict` and `evaluate` do."""

import logging
import math
from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from coward.data import Reading
from coward.data.examples import Inputs, each
from coward.errors import InputError
from coward.exported.files import read_model
from coward.inputs.texts import Texts
from coward.network import Network
from coward.network.calls import call, main_output
from coward.states import MalformedState
from coward.tasks.building import build_task
from coward.tasks.task import Task
from coward.training import by_class, in_order
from coward.training.evaluation import evaluate

log = logging.getLogger(__name__)


class Model(nn.Module):
    """Maps a batch of the task's inputs to logits: images in [0, 1], a list of texts, or what `read` returns."""

    def __init__(self, task: Task, network: Network) -> None:
        super().__init__()
        self.model, self.preprocess = network.model, task.preprocess
        self.classes, self.input_shape = list(task.classes), task.input_shape
        self._task, self._network = task, network
        self.to(network.device).eval()

    def forward(self, inputs: Inputs) -> Tensor:
        if isinstance(kind := self._task.kind, Texts) and not isinstance(inputs, Tensor):
            inputs = kind.encode([inputs] if isinstance(inputs, str) else list(inputs))
        device = next(self.parameters()).device
        inputs = each(inputs, lambda tensor: tensor.to(device, copy=True))
        return main_output(call(self.model, self.preprocess(inputs) if self.preprocess else inputs))

    def read(self, path: str | Path) -> Inputs:
        """An image, a folder of them or a CSV's rows, as one batch, read as the sites read theirs."""
        return self._unlabelled(path).examples.batch()[0]

    def _unlabelled(self, path: str | Path) -> Reading:
        return self._task.kind.read(path, None, split="test", labelled=False)

    def predict(self, path: str | Path) -> Iterator[dict[str, Any]]:
        """For each input: its name, and its class and probability, or else the model's `output`."""
        names = iter((reading := self._unlabelled(path)).names)
        for inputs, _ in in_order(self._network, reading.examples):
            if (logits := self._network.logits(inputs, batch_size=self._task.kind.read_at_once).cpu()).dim() > 2:
                raise InputError(f"the model's output has shape {tuple(logits.shape[1:])}; use coward.load from Python")
            batch = list(islice(names, len(logits)))
            for name in compress(batch, self._task.kind.blank(inputs)):
                reading.notes.add("blank, so the answer means nothing", name)
            if self._network.classifies or (len(self.classes) == 2 and self._network.num_classes == 1):
                probabilities, labels = by_class(logits).softmax(dim=1).max(dim=1)
                answers = zip(batch, labels.tolist(), probabilities.double().round(decimals=4).tolist(), strict=True)
                yield from (
                    {"name": name, "class": self.classes[label], "probability": sure} for name, label, sure in answers
                )
            else:
                yield from (
                    {"name": name, "output": row.flatten().tolist()} for name, row in zip(batch, logits, strict=True)
                )
        _log_notes(reading)

    def evaluate(self, path: str | Path, split: str = "test") -> dict[str, Any]:
        """On labelled data, as JSON values. A figure that the data cannot give is None."""
        found = evaluate(self._network, (reading := self._task.read(path, split=split)).examples)
        _log_notes(reading)
        figures = (
            dict.fromkeys(("accuracy", "balanced_accuracy", "auc")) | found.metrics | {"loss": _finite(found.loss)}
        )
        recall = dict(zip(self.classes, map(_finite, found.recall), strict=False))
        return figures | {"recall": recall, "examples": len(reading.examples)}


def load(file: str | Path, task: str | None = None, *, device: str | torch.device = "cpu") -> Model:
    """The model that `coward export` or `join --save` wrote, in evaluation mode, with its preprocessing.

        model = coward.load("model.safetensors")
        model.classes[model(model.read("scan.png")).argmax()]

    `task` is the `module:attribute` of a task of your own. A file's own word is never enough to import one.
    """
    spec, state = read_model(Path(file).expanduser())
    try:
        made = build_task(spec, own=task)
        network = made.network(device)
    except (TypeError, LookupError, AttributeError) as error:
        if spec.is_own:
            raise
        raise InputError(
            f"{file} describes its model in a way that this release cannot follow ({error}); upgrade Coward"
        ) from None
    try:
        if missing := network.schema.whole.keys() - state.keys():
            raise MalformedState(f"tensor {min(missing)!r} is missing")
        network.load(network.schema.conform(state) | network.schema.base_in(state))
    except MalformedState as error:
        raise InputError(f"{file} does not fit its model: {error}") from None
    return Model(made, network)


def _log_notes(reading: Reading) -> None:
    for line in reading.notes.lines():
        log.info("%s", line)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
