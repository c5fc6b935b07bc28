"""A task: the model, the images that it takes, and the classes that it tells apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from coward.errors import InputError, unknown
from coward.io.plugins import load_attribute
from coward.network import Network, Preprocess
from coward.states import State
from coward.task_keys import DEFAULT_SIZE, read_size
from coward.tasks.datasets import DATA_SETS, DEFAULT_MODEL, DataSet
from coward.tasks.models.small import SMALL_MODELS, small_model
from coward.tasks.pretrained import start_from

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the mean and deviation that pretrained weights expect


@dataclass(frozen=True)
class Task:
    """What a federation trains.

        task = Task(model=lambda: MyNet(), input_shape=(3, 64, 64), classes=["benign", "malignant"])

    `model` makes a fresh network from float images in [0, 1], after `preprocess` if there is one, to logits.
    """

    model: Callable[[], nn.Module]
    input_shape: tuple[int, ...]
    classes: Sequence[str]
    preprocess: Preprocess | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise InputError("a task's model must be a function that makes the model, such as lambda: MyNet()")
        if len({str(name) for name in self.classes}) != len(self.classes):
            raise InputError("a task's classes must have different names")
        object.__setattr__(self, "input_shape", tuple(self.input_shape))
        object.__setattr__(self, "classes", [str(name) for name in self.classes])

    def network(self, device: str | torch.device = "auto") -> Network:
        """A fresh model, checked against the input shape and the classes."""
        return Network(
            self.model(),
            input_shape=self.input_shape,
            num_classes=len(self.classes),
            preprocess=self.preprocess,
            device=device,
        )

    def first_state(self, seed: int, weights: Path | None = None) -> State:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = self.network("cpu")
        return start_from(weights, network) if weights else network.state()


def load_task(
    name: str,
    model: str | None = None,
    *,
    classes: Sequence[str] | None = None,
    image_size: Sequence[int] | None = None,
) -> Task:
    """A built-in task with the chosen `model`; the `Task` that `module:attribute` names; or a model by its name."""
    if not is_model_name(name) and (classes or image_size):
        raise InputError(f"{name} has its own classes and image size; to choose them, name a model, such as resnet18")
    if name in DATA_SETS:
        return _built_in(DATA_SETS[name], model or DEFAULT_MODEL)
    if ":" not in name and name not in (names := model_names()):
        raise unknown("task", name, [*DATA_SETS, "module:attribute", *names])
    if model is not None:
        raise InputError(f"the task {name} brings its own model; the model setting is for built-in tasks")
    if ":" in name:
        return _import_task(name)
    if not classes:
        raise InputError(f"{name} needs its classes: add --set classes=cat,dog or --set classes=FOLDER")
    shape = (3, *read_size(list(image_size or DEFAULT_SIZE)))
    return Task(
        _factory(name, len(classes), shape, *IMAGENET), shape, classes, None if name in SMALL_MODELS else _as_imagenet
    )


def is_model_name(task: str) -> bool:
    return task not in DATA_SETS and ":" not in task


def restore_task(name: str, model: str | None, input_shape: Sequence[int], classes: Sequence[str]) -> Task:
    """The task of an existing federation, which says what shape and classes it must have."""
    if is_model_name(name):
        task = load_task(name, classes=classes, image_size=input_shape[1:])
    else:
        task = load_task(name, model if name in DATA_SETS else None)
    if task.input_shape != tuple(input_shape):
        raise InputError(f"the task {name} takes images of shape {task.input_shape}, not {tuple(input_shape)}")
    if list(task.classes) != list(classes):
        raise InputError(f"the task {name} does not have the federation's classes, in the federation's order")
    return task


def model_names() -> list[str]:
    from torchvision import models

    return [*SMALL_MODELS, *models.list_models(module=models)]


def _built_in(data_set: DataSet, model: str) -> Task:
    if model not in SMALL_MODELS and model not in (names := model_names()):
        raise unknown("model", model, names)
    factory = _factory(model, len(data_set.classes), data_set.shape, data_set.mean, data_set.std)
    grey = data_set.shape[0] == 1 and model not in SMALL_MODELS
    return Task(factory, data_set.shape, data_set.classes, _three_channels if grey else None)


def _factory(
    model: str, count: int, shape: tuple[int, ...], mean: Sequence[float], std: Sequence[float]
) -> Callable[[], nn.Module]:
    if model in SMALL_MODELS:
        return partial(small_model, model, count, shape, mean, std)

    from torchvision import models

    options: dict[str, object] = {"image_size": shape[1]} if model.startswith("vit_") else {}
    if model in ("googlenet", "inception_v3"):
        options = {"aux_logits": False, "init_weights": True}

    def make() -> nn.Module:
        try:
            made: nn.Module = models.get_model(model, num_classes=count, **options)
        except AssertionError as error:
            raise InputError(f"{model} cannot take images of shape {shape}: {error}") from None
        return made

    return make


def _as_imagenet(images: Tensor) -> Tensor:
    mean, std = (images.new_tensor(values).view(3, 1, 1) for values in IMAGENET)
    return (images - mean) / std


def _three_channels(images: Tensor) -> Tensor:
    return images.expand(-1, 3, -1, -1)


def _import_task(name: str) -> Task:
    task = load_attribute("task", name)
    if not isinstance(task, Task):
        raise InputError(f"{name} is a {type(task).__name__}, not a coward.Task")
    return task
