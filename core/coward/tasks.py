"""A task: the model, the images that it takes, and the classes that it tells apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from coward.catalogue import DATA_SETS, DEFAULT_MODEL, DataSet
from coward.errors import InputError, unknown
from coward.network import Network, Preprocess
from coward.plugins import load_attribute
from coward.resnet import ResNet
from coward.states import State

# Stage widths, and blocks in each stage.
RESNETS = {"resnet8": ((16, 32, 64), 1), "resnet18-paper": ((32, 64, 128, 256), 2)}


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

    def first_state(self, seed: int) -> State:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return self.network("cpu").state()


def load_task(name: str, model: str | None = None) -> Task:
    """A built-in task with the chosen `model`, or the `Task` that `module:attribute` names."""
    if ":" in name:
        if model is not None:
            raise InputError(f"the task {name} brings its own model; the model setting is for built-in tasks")
        return _import_task(name)
    if name not in DATA_SETS:
        raise unknown("task", name, [*DATA_SETS, "module:attribute"])
    return _built_in(DATA_SETS[name], model or DEFAULT_MODEL)


def _built_in(data_set: DataSet, model: str) -> Task:
    count = len(data_set.classes)
    if model in RESNETS:
        widths, depth = RESNETS[model]
        factory = partial(ResNet, widths=widths, depth=depth, num_classes=count, mean=data_set.mean, std=data_set.std)
        return Task(factory, data_set.shape, data_set.classes)

    from torchvision import models

    if model not in (names := models.list_models(module=models)):
        raise unknown("model", model, [*RESNETS, *names])
    options = {"aux_logits": False, "init_weights": True} if model in ("googlenet", "inception_v3") else {}
    grey = data_set.shape[0] == 1
    make = partial(models.get_model, model, num_classes=count, **options)
    return Task(make, data_set.shape, data_set.classes, _three_channels if grey else None)


def _three_channels(images: Tensor) -> Tensor:
    return images.expand(-1, 3, -1, -1)


def _import_task(name: str) -> Task:
    task = load_attribute("task", name)
    if not isinstance(task, Task):
        raise InputError(f"{name} is a {type(task).__name__}, not a coward.Task")
    return task
