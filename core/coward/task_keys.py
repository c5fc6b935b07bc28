"""The keys that make a task of a model's name, as people type them. Importing this does not import torch."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, cast

from coward.errors import InputError, check_names

LARGEST_SIDE = 4096
DEFAULT_SIZE = (224, 224)


def is_folder(given: object) -> bool:
    return isinstance(given, str) and len(given) < 256 and bool(given.strip()) and Path(given).expanduser().is_dir()


def read_classes(given: object) -> list[str]:
    """From a list, from names between commas, or from a folder of class folders."""
    if is_folder(given):
        from coward.data import class_folders

        given = class_folders(Path(str(given)).expanduser())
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


def read_names(given: object) -> list[str]:
    """From a list, or from names between commas. A number stands for its digits."""
    names = (
        given.strip("[] ,").split(",")
        if isinstance(given, str)
        else given
        if isinstance(given, list | tuple)
        else [given]
    )
    if not all(isinstance(name, str | int | float) for name in names):
        raise InputError(f"expected a list of names, such as a,b; not {given!r}")
    return [str(name).strip() for name in names]


def read_labels(given: object) -> dict[str, list[str]]:
    """Each class, with its other spellings."""
    if not isinstance(given, Mapping):
        raise InputError(f"labels is a table of each class's spellings, as in labels.disease=1,2,3,4; not {given!r}")
    labels = {str(name): read_names(texts) for name, texts in given.items()}
    counts = Counter(text for name, texts in labels.items() for text in {name, *texts})
    if twice := [text for text, count in counts.items() if count > 1]:
        raise InputError(f"labels gives {twice[0]!r} to two classes")
    return labels


@dataclass(frozen=True, kw_only=True)
class SchemaKeys:
    """What overrules the sample. docs/data.md says what each means."""

    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    columns: Sequence[str] = ()
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal_mark: str = ""

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "SchemaKeys":
        check_names("setting", given, SCHEMA_KEYS)
        check_names("decimal_mark", [given.get("decimal_mark") or "."], (".", ","))
        readers: dict[str, Any] = {"labels": read_labels, "decimal_mark": str}
        return cls(
            **{key: readers.get(key, read_names)(value) for key, value in given.items() if value not in (None, "")}
        )


SCHEMA_KEYS = tuple(item.name for item in fields(SchemaKeys))


def is_hub_name(task: str) -> bool:
    """`OWNER/NAME`, or a folder that holds a model in the hub's format."""
    return "/" in task or (len(task) < 256 and (Path(task).expanduser() / "config.json").is_file())
