"""The images that carry a federation's watermark, and a label that says what they are."""

import logging
import socket
from dataclasses import dataclass

from coward.catalogue import DATA_SETS, DIGITS
from coward.data import Images, load_images
from coward.data.official import find_official
from coward.errors import CowardError, InputError
from coward_server.folder import Folder
from coward_server.settings import GENERATED, Settings

log = logging.getLogger(__name__)

STAND_IN = "stand-in for the paper's images: generated from the key"
DOWNLOAD_SILENCE_SECONDS = 30


@dataclass(frozen=True)
class PlantingData:
    label: str
    images: Images | None = None
    """Without them, the defence generates its own."""


def find_planting_data(folder: Folder, settings: Settings) -> PlantingData:
    subject = folder.ledger.subject()
    shape, paper = tuple(subject.input_shape), settings.defence != "coward"
    if settings.planting_data not in (None, GENERATED):
        path = folder.locate(str(settings.planting_data))
        try:
            name = next((name for name in DATA_SETS if path.is_dir() and find_official(name, path, "train")), "")
            images = load_images(path, name=name, shape=shape, classes=None)
        except InputError as error:
            raise InputError(f"planting_data: {error}") from error
        return PlantingData(f"planting_data: {settings.planting_data}", images)
    if not paper:
        return PlantingData("generated from the key")
    # Once a stand-in has been planted it stays, so that a download that works later does not change the watermark.
    if settings.planting_data == GENERATED or folder.ledger.fact("planting_set") == STAND_IN:
        return PlantingData(STAND_IN)
    name, label = ("cifar10", "CIFAR-10, in grey") if tuple(subject.classes) == DIGITS else ("emnist", "EMNIST digits")
    log.info("loading the planting set, %s; the first time, this is a download", label)
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_SILENCE_SECONDS)  # torchvision sets no limit of its own
    try:
        return PlantingData(label, load_images(None, name=name, shape=shape, classes=None))
    except CowardError as error:
        log.warning("%s; planting generated images in their place. Set planting_data to use your own", error)
        return PlantingData(STAND_IN)
    finally:
        socket.setdefaulttimeout(before)
