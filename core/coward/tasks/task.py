"""A task: the model, the inputs that it takes, and what it tells apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from coward.data import Reading, Shard
from coward.data.examples import Inputs
from coward.data.labels import Classes
from coward.errors import InputError
from coward.inputs import Kind
from coward.inputs.tensors import kind_of
from coward.network import Network, Preprocess
from coward.network.losses import Loss, is_cross_entropy
from coward.states import State
from coward.tasks.pretrained import read_weights, start_from
from coward.tasks.spec import TaskSpec

_WHOLE = Shard()


@dataclass(frozen=True)
class Task:
    """What a federation trains.

        task = Task(model=lambda: MyNet(), input_shape=(3, 64, 64), classes=["benign", "malignant"])
        task = Task(model=lambda: MyUNet(), example=torch.zeros(1, 1, 64, 64), loss=dice_loss)

    `model` makes a fresh network. With `input_shape`, it takes float images in [0, 1], after `preprocess` if there is
    one. Any other has an `example`: one batch of its inputs, as a tensor or a dict of them. `loss(output, target)` is
    cross-entropy unless it is given.
    """

    model: Callable[[], nn.Module]
    input_shape: tuple[int, ...] = ()
    classes: Sequence[str] = ()
    preprocess: Preprocess | None = None
    example: Inputs = None
    loss: Loss | None = None
    kind: Kind = field(default=None, repr=False, kw_only=True)  # type: ignore[assignment]
    """Of input. It follows from `input_shape` or `example`."""
    spec: TaskSpec = field(default=None, repr=False, kw_only=True)  # type: ignore[assignment]
    """`load_task` sets it."""
    pretrained: Callable[[], State] | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise InputError("a task's model must be a function that makes the model, such as lambda: MyNet()")
        if len({str(name) for name in self.classes}) != len(self.classes):
            raise InputError("a task's classes must have different names")
        if self.loss is not None and not callable(self.loss):
            raise InputError("a task's loss must be a function of the model's output and the target")
        object.__setattr__(self, "classes", [str(name) for name in self.classes])
        own_targets = not is_cross_entropy(self.loss)
        object.__setattr__(self, "kind", self.kind or kind_of(self.input_shape, self.example, own_targets=own_targets))
        object.__setattr__(self, "input_shape", self.kind.shape)

    def network(self, device: str | torch.device = "auto", *, at_site: bool = False) -> Network:
        """A fresh model, checked against the inputs and the classes. Local layers train only `at_site`."""
        return Network(
            self.model(),
            kind=self.kind,
            num_classes=len(self.classes) or None,
            preprocess=self.preprocess,
            loss=self.loss,
            device=device,
            held=() if at_site or not self.spec else self.spec.details.get("local", ()),
            fresh=True,
        )

    def first_network(self, seed: int, weights: Path | None = None) -> Network:
        """With the user's `weights`, or else the model's pretrained ones, or else random ones."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = self.network("cpu")
            if weights:
                start_from(read_weights(weights), network, f"initial_weights: {weights}")
            elif self.pretrained:
                start_from(self.pretrained(), network, self.spec.task)
        return network

    def first_state(self, seed: int, weights: Path | None = None) -> State:
        return self.first_network(seed, weights).state()

    def read(self, path: str | Path | None, *, split: str = "train", shard: Shard = _WHOLE) -> Reading:
        """The labelled data at `path`. With none, a built-in set is downloaded."""
        spellings, by_number = (self.spec.details.get("labels"), self.spec.by_number) if self.spec else (None, True)
        return self.kind.read(
            path, Classes(self.classes, spellings, by_number=by_number) or None, split=split, shard=shard
        )
