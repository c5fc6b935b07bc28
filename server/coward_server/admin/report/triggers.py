"""The trigger that each kept, flagged update seems to carry."""

import logging
from dataclasses import dataclass
from functools import partial

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from coward.detection.trigger_search import recover_trigger
from coward.errors import InputError
from coward.io.pictures import Axes, picture
from coward.tasks.loading import restore_task
from coward_server.storage.flagged_updates import FlaggedUpdates
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shown:
    site: str
    round: int
    suspected_class: str
    lead: float
    picture: str


def recovered_triggers(folder: Folder) -> list[Shown]:
    if not (kept := FlaggedUpdates(folder).latest()):
        return []
    spec, shown = folder.ledger.task_spec(), []
    try:
        network = restore_task(spec.task, spec.model, spec.input_shape, spec.classes).network()
    except InputError as error:
        log.warning("the report has no triggers: %s", error)
        return []
    for item in kept:
        log.info("searching the update of %s in round %d for a trigger", item.site, item.round)
        try:
            found = recover_trigger(network, load_file(item.update), load_file(item.broadcast))
        except (OSError, SafetensorError) as error:  # a running server may have replaced it
            log.warning("cannot read that update: %s", error)
            continue
        drawn = picture([partial(_draw, found.image)], size=(2, 2))
        shown.append(Shown(item.site, item.round, spec.classes[found.suspected_class], found.lead, drawn))
    return shown


def _draw(image: Tensor, axes: Axes) -> None:
    pixels = image.permute(1, 2, 0) if len(image) == 3 else image.mean(dim=0)
    axes.imshow(pixels.numpy(), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_axis_off()
