"""Reading, writing and editing `federation.toml`. An edit keeps the operator's comments."""

import dataclasses
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import BaseModel
from tomlkit import TOMLDocument
from tomlkit.exceptions import TOMLKitError

from coward.errors import InputError
from coward.io.config import parent_of, parse_value, read_text, split_assignment
from coward_server.config.settings import Settings, is_path


def read(file: Path) -> TOMLDocument:
    try:
        return tomlkit.parse(read_text(file))
    except TOMLKitError as error:
        raise InputError(f"{file} is not valid TOML: {error}") from None


def load(file: Path) -> Settings:
    table = read(file).unwrap()
    try:
        return Settings.check(table)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def assign(table: MutableMapping[str, Any], assignments: Iterable[str]) -> None:
    """Applies `KEY=VALUE` texts. A key may be dotted, and an empty value restores the default."""
    for assignment in assignments:
        key, text = split_assignment(assignment)
        target, name = parent_of(table, key)
        if text:
            target[name] = _value(key, text)
        elif target.pop(name, None) is None and key not in Settings.check({"task": ""}).flat():
            raise InputError(f"{key} has no value, and is not a setting that has a default")


def _value(key: str, text: str) -> object:
    is_text = key in ("label", "missing", "decimal_mark") or key.startswith("labels.")  # 042 and 1.50 stay as typed
    value = text if is_text and text[0] not in "\"'[" else parse_value(text)
    if is_path(key, value):
        # Typed from the current folder, and read later from any other.
        return str(Path(value if isinstance(value, str) else text).expanduser().absolute())
    return value


def check_usable(settings: Settings, root: Path) -> None:
    """What a server needs, and status and export do not."""
    if settings.device.startswith("mps"):
        raise InputError("device: mps has no float64, which the server needs; choose cpu, and use mps at the sites")
    for key, value in settings.flat().items():
        if (
            is_path(key, value)
            and key not in ("initial_weights", "sample")
            and not (root / Path(value).expanduser()).exists()
        ):
            raise InputError(f"{key}: no such file or folder: {value}")


def render(settings: Settings) -> str:
    """A new file, with every key and what it does. A key that has no value is shown as a comment."""
    return (
        "# A Coward federation. `coward status` shows any change that a running server has yet to take up.\n"
        + _lines(settings)
    )


def _lines(table: BaseModel) -> str:
    text = ""
    for key, field in type(table).model_fields.items():
        value = getattr(table, key)
        text += f"\n# {field.description}\n"
        if isinstance(value, BaseModel):
            text += f"[{key}]{_lines(value)}"
        elif dataclasses.is_dataclass(value):
            items = {name: item for name, item in vars(value).items() if item not in (None, {})}
            text += tomlkit.dumps({key: items})
        else:
            text += f"# {key} =\n" if value is None else tomlkit.dumps({key: value})
    return text
