"""The server's tensor work, set up from a federation's settings: its defence, and its measure of accuracy."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from safetensors.torch import load_file

from coward import planting_data
from coward.data import load_images
from coward.defence import Defence
from coward.defences import PLANTING, build_method
from coward.errors import InputError
from coward.integrations.ray import connected
from coward.integrations.ray_scoring import RayScorer
from coward.network import Network
from coward.rounds import Scoring
from coward.states import State
from coward.tasks import restore_task
from coward.training import accuracy
from coward_server.checkpoints import Checkpoints
from coward_server.folder import Folder
from coward_server.ledger.records import Subject
from coward_server.settings import GENERATED, Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Blueprint:
    """All that makes the defence, so that another machine can make the same one."""

    subject: Subject
    defence: str
    key: bytes = field(repr=False)
    options: dict[str, Any]
    server_step: float

    def build(self, network: Network) -> Defence:
        method = build_method(self.defence, network, self.key, self.options)
        return Defence(network.schema, method, server_step=self.server_step)

    def build_on(self, device: str) -> Defence:
        subject = self.subject
        return self.build(
            restore_task(subject.task, subject.model, subject.input_shape, subject.classes).network(device)
        )


class Inspector:
    """Holds the current model and the defence, as the ledger's head left them."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        subject, head, checkpoints = folder.ledger.subject(), folder.ledger.head(), Checkpoints(folder)
        checkpoints.verify(head)
        task = restore_task(subject.task, subject.model, subject.input_shape, subject.classes)
        self.network = task.network(settings.device)
        try:
            self.state = self.network.schema.conform(load_file(checkpoints.model_file(head.number)))
        except InputError as error:
            raise InputError(f"the model of {subject.task} no longer fits this federation: {error}") from None

        self._validation = None
        if settings.validation_data:
            path = folder.locate(settings.validation_data)
            try:
                self._validation = load_images(
                    path, name=subject.task, shape=task.input_shape, classes=task.classes, split="test"
                )
            except InputError as error:
                raise InputError(f"validation_data: {error}") from error

        self._settings, self._blueprint = settings, _blueprint(folder, settings, self.network)
        self.defence = self._blueprint.build(self.network)
        if head.defence == settings.defence:
            try:
                self.defence.load_state_dict(load_file(checkpoints.guard_file(head.number)))
            except InputError as error:
                log.warning("the defence starts afresh: %s", error)

    @contextmanager
    def scoring(self) -> Iterator[Callable[[Defence], Scoring]]:
        if (address := self._settings.ray_address) is None:
            yield Scoring
            return
        with connected(address) as ray:
            log.info("inspecting on the Ray cluster at %s", address)
            yield RayScorer(ray, self._blueprint.build_on, gpus=self._settings.device != "cpu")

    def accuracy(self, state: State) -> float | None:
        if self._validation is None:
            return None
        self.network.load(state)
        return accuracy(self.network, self._validation)


def _blueprint(folder: Folder, settings: Settings, network: Network) -> _Blueprint:
    options, label = settings.options, None
    if settings.defence in PLANTING:
        planting = _planting_data(folder, settings, network.input_shape)
        options, label = options | planting.options, planting.label
    folder.ledger.set_fact("planting_set", label)
    if label:
        log.info("defence %s on %s; planting set: %s", settings.defence, network.device, label)
    return _Blueprint(folder.ledger.subject(), settings.defence, folder.key(), options, settings.server_step)


def _planting_data(folder: Folder, settings: Settings, shape: tuple[int, ...]) -> planting_data.PlantingData:
    if settings.planting_data not in (None, GENERATED):
        return planting_data.from_path(folder.locate(str(settings.planting_data)), shape)
    # Once a stand-in has been planted it stays, so that a download that works later does not change the watermark.
    standing_in = folder.ledger.fact("planting_set") == planting_data.STAND_IN
    if settings.defence == "coward" or settings.planting_data == GENERATED or standing_in:
        return planting_data.generated(settings.defence)
    return planting_data.of_the_paper(folder.ledger.subject().classes, shape)
