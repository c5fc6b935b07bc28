"""From a task's name and keys to a task. This runs once, where the operator's files and the hub are at hand."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from coward.data.labels import folded
from coward.data.sheets import Sheet
from coward.data_sets import DATA_SETS, DEFAULT_MODEL
from coward.errors import InputError, check_names, unknown
from coward.inputs import tables
from coward.inputs.images import Images
from coward.network.layers import local_tensors
from coward.task_keys import DEFAULT_SIZE, is_hub_name, read_size
from coward.tasks import hub
from coward.tasks.building import build_task, import_task, model_names
from coward.tasks.models.small import SMALL_MODELS
from coward.tasks.spec import TABLE, TUNES, TaskSpec
from coward.tasks.task import Task

MOST_CLASSES = 10_000
# torchvision's weights expect ImageNet's normalisation, but for these, which expect values from -1 to 1.
_FROM_MINUS_ONE = ("googlenet", "inception_v3", "efficientnet_v2_l")


def load_task(
    name: str,
    model: str | None = None,
    *,
    classes: Sequence[str] | None = None,
    image_size: Sequence[int] | None = None,
    tune: str | None = None,
    sample: str | Path | None = None,
    label: str | None = None,
    max_tokens: int | None = None,
    pixel_range: Sequence[float] | None = None,
    local_layers: Sequence[str] | None = None,
    pretrained: bool = False,
) -> Task:
    """A built-in task with the chosen `model`; the `Task` that `module:attribute` names; `table`; or a model's name.

    The keys are those of `coward init`. `pretrained` says that it will start from `initial_weights`.
    """
    check_names("tune", [tune or "full"], TUNES)
    if model is not None and name not in DATA_SETS:
        raise InputError(f"the task {name} brings its own model; the model setting is for built-in tasks")
    size, source = read_size(list(image_size)) if image_size else None, None
    if name in DATA_SETS or (":" in name and not is_hub_name(name)):
        if classes or image_size or sample:
            raise InputError(
                f"{name} has its own classes and image size; to choose them, name a model, such as resnet18"
            )
        spec = _built_in(name, model or DEFAULT_MODEL, pretrained) if name in DATA_SETS else _own(name)
    else:
        if name != TABLE and "/" not in name and name not in (names := model_names()) and not is_hub_name(name):
            raise unknown("task", name, [*DATA_SETS, TABLE, "OWNER/NAME", "module:attribute", *names])
        source = hub.Source(name) if name != TABLE and ("/" in name or name not in model_names()) else None
        file = Path(sample).expanduser() if sample else None
        found = list(classes or (_classes_in(file, label or "label") if file else ()))
        spec = _by_name(name, found, size, file, label, source, max_tokens, pretrained)

    chosen = {
        "tune": None if tune == "full" else tune,
        "label": None if label == "label" else label,
        "pixel_range": pixel_range and list(pixel_range),
    }
    spec = replace(spec, details=spec.details | {key: value for key, value in chosen.items() if value})
    task = build_task(spec, own=name)
    if (size or pixel_range) and not isinstance(task.kind, Images):
        raise InputError(f"image_size and pixel_range are for images, and {name} takes {task.kind.noun}")
    if local_layers:
        local = local_tensors(task.model(), local_layers)
        task = build_task(replace(spec, details=spec.details | {"local": local}), own=name)
    if source:
        task = replace(task, pretrained=partial(source.weights, spec.details["hub"], len(spec.classes)))
    return task


def _built_in(name: str, model: str, pretrained: bool) -> TaskSpec:
    if model not in SMALL_MODELS and model not in (names := model_names()):
        raise unknown("model", model, names)
    known = DATA_SETS[name]
    details = {"normalise": _expected_by(model)} if pretrained and model not in SMALL_MODELS else {}
    return TaskSpec(task=name, model=model, input_shape=list(known.shape), classes=list(known.classes), details=details)


def _own(name: str) -> TaskSpec:
    task = import_task(name)
    classes = list(task.classes)
    if not classes and (network := task.network("cpu")).classifies:
        classes = [str(number) for number in range(network.num_classes)]
    return TaskSpec(task=name, input_shape=list(task.input_shape), classes=classes)


def _by_name(
    name: str,
    classes: list[str],
    size: list[int] | None,
    sample: Path | None,
    label: str | None,
    source: hub.Source | None,
    tokens: int | None,
    pretrained: bool,
) -> TaskSpec:
    details: dict[str, Any]
    if name == TABLE:
        if not sample:
            raise InputError("a table needs a sample with the sites' columns: add --set sample=FILE.csv")
        columns = tables.describe(sample, label or "label")
        shape, details = [len(columns)], {"columns": [asdict(column) for column in columns]}
    elif not classes:
        raise InputError(f"{name} needs its classes: add --set classes=cat,dog, classes=FOLDER or sample=FILE.csv")
    elif source:
        shape, details = source.details(len(classes), size, tokens)
    else:
        shape = [3, *(size or DEFAULT_SIZE)]
        details = {"normalise": _expected_by(name)} if pretrained and name in _FROM_MINUS_ONE else {}
    return TaskSpec(task=name, input_shape=shape, classes=classes, details=details)


def _expected_by(model: str) -> list[list[float]]:
    return [[0.5] * 3] * 2 if model in _FROM_MINUS_ONE else hub.IMAGENET


def _classes_in(sample: Path, label: str) -> list[str]:
    spellings: dict[str, str] = {}
    for text in {text: None for _, _, text in Sheet(sample, [], label).rows()}:
        spellings.setdefault(folded(text), text)
    if not 2 <= len(spellings) <= MOST_CLASSES:
        raise InputError(
            f"{sample}, column {label!r}: it has {len(spellings)} classes, and needs 2 to {MOST_CLASSES:,}"
        )
    return [spellings[key] for key in sorted(spellings, key=lambda key: (len(key) * key.isdecimal(), key))]
