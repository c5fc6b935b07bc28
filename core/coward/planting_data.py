"""The images that carry a watermark, and a label that says what they are."""

import logging
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from coward.catalogue import DATA_SETS, DIGITS
from coward.data import Images, load_images
from coward.data.official import find_official
from coward.errors import CowardError, InputError

log = logging.getLogger(__name__)

STAND_IN = "stand-in for the paper's images: generated from the key"
DOWNLOAD_SILENCE_SECONDS = 30


@dataclass(frozen=True)
class PlantingData:
    label: str
    images: Images | None = None
    """Without them, the defence generates its own."""

    @property
    def options(self) -> dict[str, Tensor]:
        if self.images is None:
            return {}
        return {"planting_images": self.images.pixels, "planting_labels": self.images.labels}


def generated(defence: str) -> PlantingData:
    return PlantingData("generated from the key" if defence == "coward" else STAND_IN)


def from_path(path: Path, shape: tuple[int, ...]) -> PlantingData:
    try:
        name = next((name for name in DATA_SETS if path.is_dir() and find_official(name, path, "train")), "")
        return PlantingData(f"planting_data: {path.name}", load_images(path, name=name, shape=shape, classes=None))
    except InputError as error:
        raise InputError(f"planting_data: {error}") from error


def of_the_paper(classes: Sequence[str], shape: tuple[int, ...]) -> PlantingData:
    """Or a stand-in, if they cannot be downloaded."""
    name, label = ("cifar10", "CIFAR-10, in grey") if tuple(classes) == DIGITS else ("emnist", "EMNIST digits")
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
