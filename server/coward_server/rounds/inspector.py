"""The server's tensor work, set up from a federation's settings: its model, its defence, and its own measurements."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import torch
from safetensors import safe_open
from safetensors.torch import load_file

from coward.data import Examples
from coward.defence import Defence
from coward.defence.registry import PLANTING
from coward.defence.withdrawal import Contributions
from coward.errors import InputError
from coward.inputs.inventory import inventory
from coward.integrations.ray import connected
from coward.integrations.ray_scoring import RayScorer
from coward.rounds import Scoring
from coward.states import State, digest
from coward.tasks import Task
from coward.tasks.building import build_task
from coward.training.evaluation import evaluate
from coward_server.config.settings import Settings
from coward_server.rounds.blueprint import Blueprint, planting_set
from coward_server.rounds.evaluations import shares
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)

DIGESTED = 64


class Inspector:
    """Holds the current model and the defence, as the ledger's head left them."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._folder, self._settings, self._spec = folder, settings, folder.task_spec()
        head, checkpoints = folder.ledger.head(), Checkpoints(folder)
        checkpoints.verify(head)
        task = build_task(self._spec, own=self._spec.task)
        self.network = task.network(settings.device)
        schema, stored = self.network.schema, checkpoints.load(head)
        try:
            if missing := schema.whole.keys() - stored.keys():
                raise InputError(f"tensor {min(missing)!r} is missing")
            self.state, self._base = schema.conform(stored), schema.base_in(stored)
            """The shared tensors."""
        except InputError as error:
            raise InputError(f"the model of {self._spec.task} no longer fits this federation: {error}") from None
        self.network.load(self.state | self._base)
        with safe_open(checkpoints.model_file(head.number), "pt") as opened:
            same_split = set(opened.keys()) == self.state.keys()
        self.base_sha256 = head.base_sha256 if same_split else checkpoints.store_base(self._base)
        self._validation = validation_data(folder, settings, task)
        folder.ledger.note_validation(_digest(self._validation) if self._validation else None)

    @cached_property
    def defence(self) -> Defence:
        """Made on first use, as its planting set may be a download."""
        folder, settings, head = self._folder, self._settings, self._folder.ledger.head()
        sums = Contributions(self.network.schema, folder.contributions, settings.contribution_gb)
        defence = self._blueprint.build(self.network, sums)
        if head.defence == settings.defence:
            saved = load_file(Checkpoints(folder).guard_file(head.number))
            try:
                defence.load_state_dict(saved)
            except InputError as error:
                log.warning("the defence starts afresh, and keeps the sites' contributions: %s", error)
                defence.load_sums(saved)
        folder.ledger.set_withdrawable(withdrawable(defence))
        return defence

    @contextmanager
    def scoring(self) -> Iterator[Callable[[Defence], Scoring]]:
        if (address := self._settings.ray_address) is None:
            yield Scoring
            return
        with connected(address) as ray:
            log.info("inspecting on the Ray cluster at %s", address)
            yield RayScorer(ray, self._blueprint.build_on, gpus=self._settings.device != "cpu")

    def measure(self, state: State) -> tuple[dict[str, float], list[float | None]]:
        """The metrics, and each class's recall, on `validation_data` if there is any."""
        if self._validation is None:
            return {}, []
        self.network.load(state)
        found = evaluate(self.network, self._validation)
        return found.metrics | ({"loss": found.loss} if math.isfinite(found.loss) else {}), shares(found.recall)

    @cached_property
    def _blueprint(self) -> Blueprint:
        folder, settings = self._folder, self._settings
        options, label = settings.options, None
        if settings.defence in PLANTING and self.network.classifies and self.network.kind.has_watermark:
            planting = planting_set(folder, settings, settings.defence)
            options, label = options | planting.options, planting.label
            log.info("defence %s on %s; planting set: %s", settings.defence, self.network.device, label)
        folder.ledger.set_fact("planting_set", label)
        return Blueprint(self._spec, settings.defence, folder.key(), options, settings.server_step, self._base)


def withdrawable(defence: Defence) -> dict[str, int]:
    return {site: item.updates for site, item in defence.sums.items()}


def validation_data(folder: Folder, settings: Settings, task: Task) -> Examples | None:
    if not settings.validation_data:
        return None
    try:
        reading = task.read(folder.locate(settings.validation_data), split="validation")
        for line in inventory(reading, task.kind, task.classes):
            log.info("validation_data: %s", line)
    except InputError as error:
        raise InputError(f"validation_data: {error}") from error
    if "local" in task.spec.details:
        log.info("validation_data measures no round, as the server's local layers never train; the sites' figures do")
        return None
    return reading.examples


def _digest(data: Examples) -> str:
    """Of its labels, and of a sample of its inputs."""
    inputs, labels = data.sample(DIGESTED, 0).batch()
    parts = inputs if isinstance(inputs, dict) else {"inputs": inputs}
    return digest(parts | {"labels": data.labels if data.has_classes else labels, "count": torch.tensor(len(data))})
