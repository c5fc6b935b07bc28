"""An exported model: a plain state dict in safetensors, whose metadata holds its task's spec."""

import json
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError, safe_open

from coward.errors import InputError
from coward.io import atomic
from coward.states import StateView, storage
from coward.tasks.spec import TaskSpec
from coward.tasks.tuning import merged


def write_model(file: Path, spec: TaskSpec, state: StateView, number: int | None) -> str:
    """`state` is whole. Adapters that `tune` added are merged. Returns the file's SHA-256."""
    details = {key: value for key, value in spec.details.items() if key not in ("tune", "local")}
    facts = vars(replace(spec, details=details or None)) | {"round": number, "format": "pt"}  # type: ignore[arg-type]
    metadata = {
        key: fact if isinstance(fact, str) else json.dumps(fact) for key, fact in facts.items() if fact is not None
    }
    plain = merged(state) if spec.tune == "lora" else dict(state)
    return storage.save(plain, file, metadata=metadata, mode=atomic.PUBLIC)


def read_spec(file: Path) -> TaskSpec:
    if file.is_dir():
        raise InputError(f"{file} is a folder; name the file that `coward export` wrote without --adapter")
    try:
        with safe_open(file, "pt") as opened:
            facts = opened.metadata() or {}
        shape, classes = json.loads(facts["input_shape"]), json.loads(facts["classes"])
        details = json.loads(facts.get("details", "{}"))
        return TaskSpec(
            task=facts["task"], model=facts.get("model"), input_shape=shape, classes=classes, details=details
        )
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except (SafetensorError, KeyError, ValueError):
        raise InputError(f"{file} is not a model that `coward export` wrote, or was written with --raw") from None
