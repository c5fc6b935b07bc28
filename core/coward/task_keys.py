"""The keys that make a task of a model's name, as people type them. Importing this does not import torch."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from coward.errors import InputError

LARGEST_SIDE = 4096
DEFAULT_SIZE = (224, 224)


def read_classes(given: object) -> list[str]:
    """From a list, from names between commas, or from a folder of class folders."""
    if isinstance(given, str) and len(given) < 256 and given.strip() and Path(given).expanduser().is_dir():
        from coward.data import class_folders

        given = class_folders(Path(given).expanduser())
    elif isinstance(given, str) and "," in given:
        given = given.strip("[] ,").split(",")
    if not isinstance(given, list | tuple) or len(given) < 2:
        raise InputError(f"classes is two or more names, such as cat,dog, or a folder of class folders; not {given!r}")
    names = [unicodedata.normalize("NFC", str(name).strip()) for name in given]
    if not all(names) or len(set(names)) < len(names):
        raise InputError("each of the classes needs a name of its own")
    return names


def read_size(given: object) -> list[int]:
    """Height and width, from one number or two."""
    match = re.fullmatch(r"[\[(]?\s*(\d{1,9})\s*(?:[x\u00d7,]\s*(\d{1,9}))?\s*[\])]?", str(given).strip().lower())
    size = [int(match[1]), int(match[2] or match[1])] if match else [0]
    if not all(1 <= side <= LARGEST_SIDE for side in size):
        raise InputError(f"image_size is a side or HEIGHTxWIDTH up to {LARGEST_SIDE}, such as 96x128; not {given!r}")
    return size


def read_range(given: object) -> list[float]:
    """The values that become black and white."""
    with suppress(TypeError, ValueError):
        black, white = map(float, given.strip("[]() ").split(",") if isinstance(given, str) else cast(Any, given))
        if -1e30 < black < white < 1e30:
            return [black, white]
    raise InputError(f"pixel_range is the value for black and a higher one for white, such as [0, 4095]; not {given!r}")


def read_names(given: object) -> object:
    """From a list, or from names between commas."""
    return [name.strip() for name in given.strip("[] ,").split(",")] if isinstance(given, str) else given


def is_hub_name(task: str) -> bool:
    """`OWNER/NAME`, or a folder that holds a model in the hub's format."""
    return "/" in task or (len(task) < 256 and (Path(task).expanduser() / "config.json").is_file())
