"""From a task's name and keys to a task. This runs once, where the operator's files and the hub are at hand."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from coward.data import class_folders, splits
from coward.data.rasters import range_of
from coward.data.sheets import Sheet
from coward.data_sets import DATA_SETS, DEFAULT_MODEL
from coward.errors import InputError, check_names, unknown
from coward.inputs.images import Images
from coward.network.layers import local_tensors
from coward.task_keys import DEFAULT_SIZE, SchemaKeys, is_hub_name, read_size
from coward.tasks import hub
from coward.tasks.building import build_task, import_task, model_names
from coward.tasks.models.small import SMALL_MODELS
from coward.tasks.probing import probe_adapters, probe_hub_model
from coward.tasks.schema import classes_in, table_details
from coward.tasks.source import Source
from coward.tasks.spec import TABLE, TUNES, TaskSpec
from coward.tasks.task import Task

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
    **schema: Any,
) -> Task:
    """A built-in task with the chosen `model`; the `Task` that `module:attribute` names; `table`; or a model's name.

    The keys are those of `coward init`, with `SchemaKeys` as the `schema`.
    `pretrained` says that it will start from `initial_weights`.
    """
    check_names("tune", [tune or "full"], TUNES)
    if model is not None and name not in DATA_SETS:
        raise InputError(f"the task {name} brings its own model; the model setting is for built-in tasks")
    size, source = read_size(list(image_size)) if image_size else None, None
    keys, file = SchemaKeys.read(schema), Path(sample).expanduser() if sample else None
    if name != TABLE and (keys.categories or keys.ignore or keys.missing or keys.decimal_mark):
        raise InputError("categories, ignore, missing and decimal_mark are for a table")
    if name in DATA_SETS or (":" in name and not is_hub_name(name)):
        if classes or image_size or sample:
            raise InputError(
                f"{name} has its own classes and image size; to choose them, name a model, such as resnet18"
            )
        spec = _built_in(name, model or DEFAULT_MODEL, pretrained) if name in DATA_SETS else _own(name)
    else:
        if name != TABLE and "/" not in name and name not in (names := model_names()) and not is_hub_name(name):
            raise unknown("task", name, [*DATA_SETS, TABLE, "OWNER/NAME", "module:attribute", *names])
        source = Source(name) if name != TABLE and ("/" in name or name not in model_names()) else None
        spec = _from_sample(name, classes, file, label or "label", keys)
        spec = spec if name == TABLE else _with_model(spec, size, source, max_tokens, pretrained)
    check_names("class", keys.labels, spec.classes)

    chosen = {
        "tune": None if tune == "full" else tune,
        "label": None if label == "label" else label,
        "labels": keys.labels,
        "pixel_range": list(pixel_range)
        if pixel_range
        else file and file.is_dir() and range_of(sorted(file.rglob("*"))),
    }
    spec = replace(spec, details=spec.details | {key: value for key, value in chosen.items() if value})
    if spec.tune == "lora":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            spec = replace(spec, details=spec.details | probe_adapters(spec))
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


def _from_sample(
    name: str, classes: Sequence[str] | None, sample: Path | None, label: str, keys: SchemaKeys
) -> TaskSpec:
    """The classes, and a table's columns. `sample` is a CSV, or a folder of class folders."""
    folders = class_folders(sample) if sample and sample.is_dir() and name != TABLE else []
    details: dict[str, Any] = {"by_number": bool(classes) and list(classes or ()) != folders}
    details |= {"dialect": {"header": list(keys.columns)}} if keys.columns else {}
    found = list(classes or folders or keys.labels)
    if sample and not folders and (name == TABLE or not classes):
        sheet = Sheet(
            splits.sole_sheet(splits.locate(sample, "train")), None if name == TABLE else [], label, keys.columns
        )
        details |= table_details(sheet, keys) if name == TABLE else {}
        found = list(classes or classes_in(sheet, keys.labels))
    elif name == TABLE:
        raise InputError("a table needs a sample with the sites' columns: add --set sample=FILE.csv")
    if len(found) < 2:
        raise InputError(f"{name} needs its classes: add --set classes=cat,dog, classes=FOLDER or sample=FILE.csv")
    return TaskSpec(task=name, input_shape=[len(details.get("columns", ()))], classes=found, details=details)


def _with_model(
    spec: TaskSpec, size: list[int] | None, source: Source | None, tokens: int | None, pretrained: bool
) -> TaskSpec:
    if source is None:
        scaling = {"normalise": _expected_by(spec.task)} if pretrained and spec.task in _FROM_MINUS_ONE else {}
        return replace(spec, input_shape=[3, *(size or DEFAULT_SIZE)], details=spec.details | scaling)
    shape, details = source.details(size, tokens)
    spec, count = replace(spec, input_shape=shape, details=spec.details | details), len(spec.classes)
    with torch.random.fork_rng(devices=[]):
        model, fresh = (hub.build(details["hub"], count), set()) if pretrained else source.load(details["hub"], count)
        return replace(spec, details=spec.details | probe_hub_model(spec, model.eval(), fresh))


def _expected_by(model: str) -> list[list[float]]:
    return [[0.5] * 3] * 2 if model in _FROM_MINUS_ONE else hub.IMAGENET
