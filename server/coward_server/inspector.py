"""The server's tensor work, set up from a federation's settings: its defence, and its measure of accuracy."""

import logging

from safetensors.torch import load_file

from coward import planting_data
from coward.data import load_images
from coward.defence import Defence
from coward.defences import PLANTING, build_method
from coward.errors import InputError
from coward.network import Network
from coward.states import State
from coward.tasks import restore_task
from coward.training import accuracy
from coward_server.checkpoints import Checkpoints
from coward_server.folder import Folder
from coward_server.settings import GENERATED, Settings

log = logging.getLogger(__name__)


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

        self.defence = _build_defence(folder, settings, self.network)
        if head.defence == settings.defence:
            try:
                self.defence.load_state_dict(load_file(checkpoints.guard_file(head.number)))
            except InputError as error:
                log.warning("the defence starts afresh: %s", error)

    def accuracy(self, state: State) -> float | None:
        if self._validation is None:
            return None
        self.network.load(state)
        return accuracy(self.network, self._validation)


def _build_defence(folder: Folder, settings: Settings, network: Network) -> Defence:
    options, label = settings.options, None
    if settings.defence in PLANTING:
        planting = _planting_data(folder, settings, network.input_shape)
        options, label = options | planting.options, planting.label
    method = build_method(settings.defence, network, folder.key(), options)
    folder.ledger.set_fact("planting_set", label)
    if label:
        log.info("defence %s on %s; planting set: %s", settings.defence, network.device, label)
    return Defence(network.schema, method, server_step=settings.server_step)


def _planting_data(folder: Folder, settings: Settings, shape: tuple[int, ...]) -> planting_data.PlantingData:
    if settings.planting_data not in (None, GENERATED):
        return planting_data.from_path(folder.locate(str(settings.planting_data)), shape)
    # Once a stand-in has been planted it stays, so that a download that works later does not change the watermark.
    standing_in = folder.ledger.fact("planting_set") == planting_data.STAND_IN
    if settings.defence == "coward" or settings.planting_data == GENERATED or standing_in:
        return planting_data.generated(settings.defence)
    return planting_data.of_the_paper(folder.ledger.subject().classes, shape)
