"""The server's tensor work, set up from a federation's settings: its defence, and its measure of accuracy."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from safetensors.torch import load_file

from coward.data import load_images
from coward.defence import Defence
from coward.defence.contributions import Contributions
from coward.defences import GENERATED, PLANTING, build_method
from coward.errors import InputError
from coward.integrations.ray import connected
from coward.integrations.ray_scoring import RayScorer
from coward.network import Network
from coward.rounds import Scoring
from coward.states import State
from coward.tasks.loading import restore_task
from coward.training import accuracy
from coward.watermark import data as planting_data
from coward_server.config.settings import Settings
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import TaskSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Blueprint:
    """All that makes the defence, so that another machine can make the same one."""

    spec: TaskSpec
    defence: str
    key: bytes = field(repr=False)
    options: dict[str, Any]
    server_step: float

    def build(self, network: Network, contributions: Contributions | None = None) -> Defence:
        method = build_method(self.defence, network, self.key, self.options)
        return Defence(network.schema, method, server_step=self.server_step, contributions=contributions)

    def build_on(self, device: str) -> Defence:
        spec = self.spec
        return self.build(restore_task(spec.task, spec.model, spec.input_shape, spec.classes).network(device))


class Inspector:
    """Holds the current model and the defence, as the ledger's head left them."""

    def __init__(self, folder: Folder, settings: Settings) -> None:
        spec, head, checkpoints = folder.ledger.task_spec(), folder.ledger.head(), Checkpoints(folder)
        checkpoints.verify(head)
        task = restore_task(spec.task, spec.model, spec.input_shape, spec.classes)
        self.network = task.network(settings.device)
        try:
            self.state = self.network.schema.conform(load_file(checkpoints.model_file(head.number)))
        except InputError as error:
            raise InputError(f"the model of {spec.task} no longer fits this federation: {error}") from None

        self._validation = None
        if settings.validation_data:
            path = folder.locate(settings.validation_data)
            try:
                self._validation = load_images(
                    path, name=spec.task, shape=task.input_shape, classes=task.classes, split="test"
                )
            except InputError as error:
                raise InputError(f"validation_data: {error}") from error

        self._settings, self._blueprint = settings, _blueprint(folder, settings, self.network)
        self.defence = self._blueprint.build(
            self.network, Contributions(self.network.schema, folder.contributions, settings.contribution_gb)
        )
        if head.defence == settings.defence:
            try:
                self.defence.load_state_dict(load_file(checkpoints.guard_file(head.number)))
            except InputError as error:
                log.warning("the defence starts afresh: %s", error)
        folder.ledger.set_withdrawable(self.withdrawable())

    def withdrawable(self) -> dict[str, int]:
        return {site: item.updates for site, item in self.defence.sums.items()}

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
    return _Blueprint(folder.ledger.task_spec(), settings.defence, folder.key(), options, settings.server_step)


def _planting_data(folder: Folder, settings: Settings, shape: tuple[int, ...]) -> planting_data.PlantingData:
    source = settings.planting_data
    if source not in (None, GENERATED):
        source = str(folder.locate(source))
    # Once a stand-in has been planted it stays, so that a download that works later does not change the watermark.
    download = folder.ledger.fact("planting_set") != planting_data.STAND_IN
    return planting_data.choose(settings.defence, source, folder.ledger.task_spec().classes, shape, download=download)
