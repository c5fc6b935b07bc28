"""From a task's spec to the task. The server, the sites and an exported file all get the same one."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import torch
from torch import nn

from coward.data.pictures import Format
from coward.data_sets import DATA_SETS, DEFAULT_MODEL
from coward.errors import InputError, unknown
from coward.inputs.images import Images
from coward.inputs.tables import Table
from coward.inputs.texts import Texts
from coward.io.plugins import load_attribute
from coward.tasks import hub
from coward.tasks.models.normalise import Normalise
from coward.tasks.models.small import SMALL_MODELS, small_model
from coward.tasks.models.table import TableNetwork
from coward.tasks.spec import TaskSpec
from coward.tasks.task import Task
from coward.tasks.tuning import tuned, with_frozen_buffers


def build_task(spec: TaskSpec, *, own: str | None = None) -> Task:
    """`own` is the `module:attribute` to import, as this machine's user names it. No other is ever imported."""
    details, shape, count = spec.details, tuple(spec.input_shape), len(spec.classes)
    label = details.get("label", "label")
    if spec.is_own or (own and ":" in own and own != spec.task):
        task = _own(spec, own)
    elif "columns" in details:
        columns = spec.columns
        task = Task(
            partial(TableNetwork, columns, count), classes=spec.classes, kind=Table(columns, label, spec.dialect)
        )
    elif "tokenizer" in details:
        texts = Texts(
            details["tokenizer"],
            details["pad"],
            shape[0],
            label,
            header=spec.dialect.header,
            pad_left=details.get("pad_left", False),
        )
        task = Task(partial(hub.build, details["hub"], count), (), spec.classes, texts.for_model, kind=texts)
    elif "hub" in details:
        (mean, std), arguments = details["normalise"], hub.extra_arguments(details["hub"], spec.input_shape)
        normalise = Normalise(mean, std, arguments, bgr=details.get("bgr", False))
        task = Task(partial(hub.build, details["hub"], count), shape, spec.classes, normalise)
    else:
        task = _by_name(spec)
    if isinstance(task.kind, Images):
        form = Format(shape, details.get("interpolation", "bilinear"), details.get("pixel_range"))
        task = replace(task, kind=Images(form, spec.task, label, own_targets=task.kind.own_targets))
    return replace(task, spec=spec, model=_tuned(task, spec))


def import_task(name: str) -> Task:
    task = load_attribute("task", name)
    if not isinstance(task, Task):
        raise InputError(f"{name} is a {type(task).__name__}, not a coward.Task")
    return task


def model_names() -> list[str]:
    from torchvision import models

    return [*SMALL_MODELS, *models.list_models(module=models)]


def _own(spec: TaskSpec, name: str | None) -> Task:
    if name is None:
        raise InputError(
            f"the model is that of {spec.task!r}, which is not built in; "
            "get that module from the operator, and name it with --task"
        )
    task = import_task(name)
    if task.input_shape != tuple(spec.input_shape):
        raise InputError(f"the task {name} takes inputs of shape {task.input_shape}, not {tuple(spec.input_shape)}")
    if task.classes and list(task.classes) != spec.classes:
        raise InputError(f"the task {name} does not have the federation's classes, in the federation's order")
    return replace(task, classes=spec.classes)


def _by_name(spec: TaskSpec) -> Task:
    shape, count, known = tuple(spec.input_shape), len(spec.classes), DATA_SETS.get(spec.task)
    name = (spec.model or DEFAULT_MODEL) if known else spec.task
    if known and (known.shape, list(known.classes)) != (shape, spec.classes):
        raise InputError(f"the task {spec.task} does not have the federation's image shape and classes")
    mean, std = (known.mean, known.std) if known else hub.IMAGENET
    if name in SMALL_MODELS:
        return Task(partial(small_model, name, count, shape, mean, std), shape, spec.classes)
    if name not in (names := model_names()):
        raise unknown("model", name, names)
    mean, std = spec.details.get("normalise", ([0] * 3, [1] * 3) if known else hub.IMAGENET)
    return Task(partial(_torchvision, name, count, shape), shape, spec.classes, Normalise(mean, std))


def _torchvision(name: str, classes: int, shape: tuple[int, ...]) -> nn.Module:
    from torchvision import models

    options: dict[str, object] = {"image_size": shape[1]} if name.startswith("vit_") else {}
    if name in ("googlenet", "inception_v3"):
        options = {"aux_logits": False, "init_weights": True}
    try:
        made: nn.Module = models.get_model(name, num_classes=classes, **options)
    except AssertionError as error:
        raise InputError(f"{name} cannot take images of shape {shape}: {error}") from None
    return made


def _tuned(task: Task, spec: TaskSpec) -> Callable[[], nn.Module]:
    """A hub model keeps its running statistics even when tuned in full, unless it has local layers. New ones, from
    small batches, undo much of its pretraining."""
    if spec.tune == "full":
        keeps = "hub" in spec.details and "local" not in spec.details
        return (lambda: with_frozen_buffers(task.model())) if keeps else task.model

    head = cache(partial(head_of, task, spec))
    return lambda: tuned(task.model(), spec.tune, head(), spec.details.get("adapted"))


def head_of(task: Task, spec: TaskSpec) -> list[str]:
    """The layers that `tune` always trains. `task` has the plain model."""
    if "hub" in spec.details:
        return list(spec.details["hub"]["head"])
    with torch.random.fork_rng(devices=[]):
        last = task.network("cpu").output_parameters()
    if not last:
        raise InputError(f"tune={spec.tune} needs a last layer with a row for each output, and there is none")
    return [last[0].rpartition(".")[0]]
