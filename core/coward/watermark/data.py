"""The images that carry a watermark, and a label that says what they are."""

import logging
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from torch import Tensor

from coward.data import Examples, load_images
from coward.data.official import find_official
from coward.data_sets import DATA_SETS, DIGITS, GENERATED
from coward.errors import CowardError, InputError

log = logging.getLogger(__name__)

STAND_IN = "stand-in for the paper's images: generated from the key"
DOWNLOAD_SILENCE_SECONDS = 30
_FOR_DIGITS = {"cifar10": "CIFAR-10, in grey"}
_FOR_OTHERS = {"emnist": "EMNIST digits", "mnist": "MNIST, a stand-in for EMNIST"}


@dataclass(frozen=True)
class PlantingData:
    label: str
    images: Examples | None = None
    """Without them, the defence generates its own."""

    @property
    def options(self) -> dict[str, Tensor]:
        if self.images is None:
            return {}
        return {"planting_images": self.images.inputs, "planting_labels": self.images.labels}


def choose(
    defence: str,
    source: str | None,
    classes: Sequence[str],
    shape: tuple[int, ...],
    *,
    download: bool = True,
    at_hand: Callable[[str], Path | None] = lambda name: None,
) -> PlantingData:
    """`source` is a path or `GENERATED`. With none, `coward` generates its images and the others take the paper's.

    `at_hand` gives the path of a built-in set that need not be downloaded.
    """
    if source not in (None, GENERATED) and len(shape) != 3:
        raise InputError("planting_data is only for classifiers of 2D images")
    if source not in (None, GENERATED):
        return _from_path(Path(source), shape)
    if defence == "coward" or len(shape) != 3:
        return PlantingData("generated from the key")
    if source == GENERATED or not download:
        return PlantingData(STAND_IN)
    sets = _FOR_DIGITS if tuple(classes) == DIGITS else _FOR_OTHERS
    for name, label in sets.items():
        if path := at_hand(name):
            return PlantingData(label, load_images(path, name=name, shape=shape, classes=None))
    return _downloaded(*next(iter(sets.items())), shape)


def _from_path(path: Path, shape: tuple[int, ...]) -> PlantingData:
    try:
        name = next((name for name in DATA_SETS if path.is_dir() and find_official(name, path, "train")), "")
        return PlantingData(f"planting_data: {path.name}", load_images(path, name=name, shape=shape, classes=None))
    except InputError as error:
        raise InputError(f"planting_data: {error}") from error


@lru_cache(2)
def _downloaded(name: str, label: str, shape: tuple[int, ...]) -> PlantingData:
    """Or a stand-in, if the download fails."""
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
