"""A private working copy of the user's model, in which any state can be run."""

import copy
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from coward.errors import CowardError, InputError
from coward.network.cuda_graphs import Replays
from coward.network.devices import has_native_bfloat16, is_fast_cuda, resolve_device
from coward.states import Schema, State, StateView, snapshot, unwrap

log = logging.getLogger(__name__)

SMALLEST_BATCH = 4

Result = TypeVar("Result")
Preprocess = Callable[[Tensor], Tensor]

# What batch norm normalises with: the loaded running statistics; each batch's own; or each batch's own, while the
# running ones drift towards them as in training.
Statistics = Literal["running", "batch", "drifting"]


def in_batches(rows: Tensor, size: int) -> tuple[Tensor, ...]:
    """Batches of nearly equal length, at most `size`: batch norm cannot take statistics from a left-over image."""
    return rows.tensor_split(-(-len(rows) // size))


class Network:
    """A float32 copy of `model` on `device`, called with float images in [0, 1]."""

    def __init__(
        self,
        model: nn.Module,
        *,
        input_shape: tuple[int, ...],
        num_classes: int,
        preprocess: Preprocess | None = None,
        device: str | torch.device = "auto",
    ) -> None:
        if len(input_shape) != 3 or min(input_shape) < 1:
            raise InputError(f"input_shape must be (channels, height, width), not {input_shape}")
        if num_classes < 2:
            raise InputError(f"a classifier needs at least 2 classes, not {num_classes}")
        self.schema = Schema.of(model)
        self.input_shape = tuple(input_shape)
        self.num_classes = num_classes
        self.device = resolve_device(device)
        self.model = copy.deepcopy(unwrap(model)).to(self.device, torch.float32).eval()
        self._preprocess = (
            copy.deepcopy(preprocess).to(self.device) if isinstance(preprocess, nn.Module) else preprocess
        )
        self._norms = {
            name: layer
            for name, layer in self.model.named_modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        }
        self._format = torch.contiguous_format
        self._bfloat16 = False
        self._replays = Replays(self.model) if is_fast_cuda(self.device) else None
        self.largest_batch = sys.maxsize
        """Of `logits` and `gradients`. It is halved whenever the device runs out of memory."""
        self._check_output()
        self._choose_fast_path()

    def __call__(self, images: Tensor) -> Tensor:
        inputs = images.to(self.device)
        if self._preprocess is not None:
            inputs = self._preprocess(inputs.clone())  # a transform may work in place
        if inputs.dim() == 4:
            inputs = inputs.contiguous(memory_format=self._format)
        with torch.autocast("cuda" if self._replays else "cpu", torch.bfloat16, self._bfloat16, cache_enabled=False):
            logits: Tensor = self.model(inputs)
        return logits.float() if self._bfloat16 else logits

    def load(self, state: StateView) -> None:
        self.model.load_state_dict(state)

    def state(self) -> State:
        """A copy of the loaded state, in the dtypes of the user's model."""
        live = self.model.state_dict()
        return snapshot({name: live[name].to(dtype) for name, (_, dtype) in self.schema.tensors.items()})

    def running_statistics(self, state: StateView) -> State:
        """The part of `state` that is batch-norm statistics."""
        layers = {
            name for name, layer in self.model.named_modules(remove_duplicate=False) if layer in self._norms.values()
        }
        return {
            name: tensor
            for name, tensor in state.items()
            if name.rpartition(".")[0] in layers and name not in self.schema.parameters
        }

    def output_parameters(self) -> list[str]:
        """The weight and any bias of the last layer that has a row for each class."""
        parameters = dict(self.model.named_parameters())
        weights = [name for name, item in parameters.items() if item.dim() > 1 and len(item) == self.num_classes]
        layer = weights[-1].removesuffix("weight") if weights else None
        return [name for name in (*weights[-1:], f"{layer}bias") if name in parameters]

    @contextmanager
    def using(self, statistics: Statistics) -> Iterator[None]:
        """Switches batch norm alone. Dropout stays off, so that a measurement is repeatable."""
        before = [(layer.training, layer.track_running_stats) for layer in self._norms.values()]
        for layer in self._norms.values():
            layer.train(statistics != "running")
            layer.track_running_stats &= statistics != "batch"
        try:
            yield
        finally:
            for layer, (training, tracked) in zip(self._norms.values(), before, strict=True):
                layer.train(training)
                layer.track_running_stats = tracked

    @contextmanager
    def training(self) -> Iterator[None]:
        self.model.train()
        try:
            yield
        finally:
            self.model.eval()

    @torch.no_grad()
    def logits(self, images: Tensor, *, statistics: Statistics = "running", batch_size: int = 256) -> Tensor:
        with self.using(statistics):
            return self._within_memory(
                lambda size: torch.cat([self(batch) for batch in in_batches(images, size)]),
                min(batch_size, len(images)),
            )

    def gradients(
        self, images: Tensor, labels: Tensor, weights: Sequence[Tensor], statistics: Statistics
    ) -> tuple[Tensor, list[Tensor]]:
        """The mean cross-entropy, and its gradient for each of `weights`. Use them before the next call."""

        def step(images: Tensor, labels: Tensor) -> Sequence[Tensor]:
            loss = functional.cross_entropy(self(images), labels)
            return loss.detach(), *torch.autograd.grad(loss, weights, materialize_grads=True)

        def in_parts(size: int) -> Sequence[Tensor]:
            if size == len(images):
                key = statistics, *map(id, weights)
                return self._replays(key, step, images, labels) if self._replays else step(images, labels)
            totals = [torch.zeros((), device=self.device), *map(torch.zeros_like, weights)]
            for part in zip(in_batches(images, size), in_batches(labels, size), strict=True):
                torch._foreach_add_(totals, list(step(*part)), alpha=len(part[0]) / len(images))
            return totals

        with self.using(statistics), torch.enable_grad():
            loss, *gradients = self._within_memory(in_parts, len(images))
        return loss.clone(), gradients

    def _within_memory(self, work: Callable[[int], Result], size: int) -> Result:
        while True:
            size = min(size, self.largest_batch)
            try:
                return work(size)
            except torch.OutOfMemoryError:
                if size <= SMALLEST_BATCH:
                    raise CowardError(f"{self.device} has no memory for a batch of {size} images") from None
            self.largest_batch = max(SMALLEST_BATCH, size // 2)
            log.warning("%s ran out of memory; batches now hold %d images", self.device, self.largest_batch)

    @torch.no_grad()
    def _check_output(self) -> None:
        try:
            logits = self(torch.zeros(2, *self.input_shape))
        except (RuntimeError, ValueError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"the model cannot take images of shape {self.input_shape}: {cause}") from error
        if not isinstance(logits, Tensor):
            raise InputError(f"the model returns a {type(logits).__name__}; make it return one tensor of logits")
        if logits.shape != (2, self.num_classes):
            raise InputError(
                f"the model returns shape {tuple(logits.shape)} for 2 images, not one logit for each of "
                f"{self.num_classes} classes"
            )

    def _choose_fast_path(self) -> None:
        """Channels-last and bfloat16, unless the model refuses them, as one that calls `.view` on feature maps does."""
        wanted = has_native_bfloat16(self.device) or self._replays is not None
        for layout, bfloat16 in (
            (torch.channels_last, wanted),
            (torch.contiguous_format, wanted),
            (torch.contiguous_format, False),
        ):
            self._format, self._bfloat16 = layout, bfloat16
            for parameter in self.model.parameters():
                if parameter.dim() == 4:
                    parameter.data = parameter.data.contiguous(memory_format=layout)
            try:
                self.logits(torch.zeros(2, *self.input_shape))
            except (RuntimeError, TypeError):
                continue
            return
