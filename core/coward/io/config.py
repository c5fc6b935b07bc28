"""Tables of settings, as people type them in a TOML file or as `KEY=VALUE`."""

import inspect
import tomllib
from collections.abc import Callable, Mapping, MutableMapping
from pathlib import Path
from typing import Any, TypeVar

from coward.errors import InputError, check_names

Built = TypeVar("Built")

MAX_BYTES = 1 << 20


def read_text(file: Path) -> str:
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than {MAX_BYTES} bytes")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8") from None


def split_assignment(assignment: str) -> tuple[str, str]:
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals or not all(key.split(".")):
        raise InputError(f"expected KEY=VALUE, such as rounds=50, not {assignment!r}")
    return key, text


def parse_value(text: str) -> object:
    """A TOML value, or else the text itself, since a shell takes the quotes off."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return {"true": True, "false": False}.get(text.lower(), text)


def parent_of(table: MutableMapping[str, Any], key: str) -> tuple[MutableMapping[str, Any], str]:
    """The table that holds a dotted key, made if need be, and the key's last part."""
    *steps, name = key.split(".")
    for step in steps:
        table.setdefault(step, {})
        table = table[step]
        if not isinstance(table, MutableMapping):
            raise InputError(f"{key}: {step} is not a table")
    return table, name


def flatten(table: Mapping[str, Any]) -> dict[str, Any]:
    """Every value, by its dotted key."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = flatten(value) if isinstance(value, Mapping) else {"": value}
        flat |= {f"{key}.{name}" if name else key: item for name, item in inner.items()}
    return flat


def call_with(build: Callable[..., Built], options: Mapping[str, Any], *arguments: object) -> Built:
    """`build(*arguments, **options)`, with a clear error for an option that it does not take."""
    parameters = list(inspect.signature(build).parameters.values())[len(arguments) :]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        check_names("setting", options, [parameter.name for parameter in parameters])
    return build(*arguments, **options)
