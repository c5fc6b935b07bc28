"""An exported model: a plain state dict in safetensors, whose metadata holds its task's spec."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from coward.errors import InputError
from coward.io import atomic
from coward.states import State, StateView, digest, storage
from coward.tasks.spec import TaskSpec
from coward.tasks.tuning import merged

_OF_TRAINING = ("tune", "local", "adapted", "transposed")


def write_model(file: Path, spec: TaskSpec, state: StateView, number: int | None, *, study: str | None = None) -> str:
    """`state` is whole. Adapters that `tune` added are merged. Returns the file's SHA-256."""
    plain = merged(state, spec.details.get("transposed", ())) if spec.tune == "lora" else dict(state)
    details = {key: value for key, value in spec.details.items() if key not in _OF_TRAINING}
    facts = vars(spec) | {
        "task": spec.public_name,
        "details": details or None,
        "round": number,
        "format": "pt",
        "study": study,
    }
    metadata = {
        key: fact if isinstance(fact, str) else json.dumps(fact) for key, fact in facts.items() if fact is not None
    }
    return storage.save(plain, file, metadata=metadata | {"tensors_sha256": digest(plain)}, mode=atomic.PUBLIC)


def read_model(file: Path) -> tuple[TaskSpec, State]:
    if file.is_dir():
        raise InputError(f"{file} is a folder; name the file that `coward export` wrote without --adapter")
    try:
        with safe_open(file, "pt") as opened:
            facts = opened.metadata() or {}
            state = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118 - it is no mapping
        shape, classes, details = (
            json.loads(text) for text in (facts["input_shape"], facts["classes"], facts.get("details", "{}"))
        )
        if not (_all_are(shape, int) and _all_are(classes, str) and isinstance(details, dict)):
            raise ValueError
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except (SafetensorError, KeyError, ValueError, RecursionError):
        raise InputError(f"{file} is not a model that `coward export` wrote, or was written with --raw") from None
    if "tensors_sha256" in facts and facts["tensors_sha256"] != digest(state):
        raise InputError(f"{file} is damaged: its tensors differ from their digest; copy or export it again")
    return TaskSpec(
        task=facts.get("task", ""), model=facts.get("model"), input_shape=shape, classes=classes, details=details
    ), state


def study_of(file: Path) -> str | None:
    """None if there is no model there. Empty for one that does not say."""
    try:
        with safe_open(file, "pt") as opened:
            return str((opened.metadata() or {}).get("study", ""))
    except (OSError, SafetensorError):
        return None


def _all_are(items: object, kind: type) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)
