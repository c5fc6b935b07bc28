"""A private working copy of the user's model, in which any state can be run."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from coward.data.examples import Inputs, each
from coward.errors import CowardError, InputError
from coward.inputs import Kind
from coward.inputs.images import Images
from coward.inputs.tensors import kind_of
from coward.network.calls import activation_bytes, call, main_output
from coward.network.copies import working_copy
from coward.network.devices import blaming, has_native_bfloat16, resolve_device
from coward.network.head import adds_to_logits, find_head
from coward.network.losses import Loss, is_cross_entropy, mean_loss
from coward.network.precision import Precision, fastest_first, strides_past_its_input
from coward.network.retries import BatchLimit, Result
from coward.states import Layout, Schema, State, StateView, has_frozen_buffers, load_part, snapshot

WORKING_BYTES = 1 << 28  # of activations, on the processor, where nothing says when memory runs out

Preprocess = Callable[[Any], Any]

# What batch norm normalises with: the loaded running statistics; each batch's own; or each batch's own, while the
# running ones drift towards them as in training.
Statistics = Literal["running", "batch", "drifting"]


def in_batches(rows: Tensor, size: int) -> tuple[Tensor, ...]:
    """Batches of nearly equal length, at most `size`: batch norm cannot take statistics from a left-over image."""
    return rows.tensor_split(-(-len(rows) // size))


class Network:
    """A float32 copy of `model` on `device`, called with a batch of its `kind` of input, such as images in [0, 1].

    The tensors named in `held` are treated as frozen. With `fresh`, nothing else will use `model`.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        input_shape: tuple[int, ...] | None = None,
        num_classes: int | None = None,
        preprocess: Preprocess | None = None,
        device: str | torch.device = "auto",
        kind: Kind | None = None,
        loss: Loss | None = None,
        held: Collection[str] = (),
        fresh: bool = False,
    ) -> None:
        if num_classes is not None and num_classes < 2:
            raise InputError(f"a classifier needs at least 2 classes, not {num_classes}")
        self.kind = kind or kind_of(input_shape, None)
        self.input_shape = self.kind.shape
        self.device = resolve_device(device)
        self.model = working_copy(model, share_frozen=fresh).eval()
        self._preprocess: Preprocess | None = _on(self.device, preprocess)
        self._loss: Loss | None = _on(self.device, loss)
        self._precision = Precision()
        with blaming(self.device):
            self.model.to(self.device)
        if any(map(nn.parameter.is_lazy, self.model.state_dict(keep_vars=True).values())):
            self._trial()
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_(parameter.requires_grad and name not in held)
        self.schema = Schema.of(self.model, held)
        self.model.to(torch.float32)
        self._norms = {
            name: layer
            for name, layer in self.model.named_modules()
            if isinstance(layer, nn.modules.batchnorm._BatchNorm) and not has_frozen_buffers(self.model)
        }
        output = self._trial()
        self.num_classes = output.shape[1] if output.dim() > 1 else 1
        """The length of the output's second axis."""
        self.has_flat_output = output.dim() <= 2
        self.classifies = output.dim() == 2 and self.num_classes > 1 and is_cross_entropy(loss)
        """Whether it gives one logit for each of several classes."""
        expected = [(2, num_classes), *[(2,), (2, 1)] * (num_classes == 2)]
        if num_classes and loss is None and output.dim() < 3 and output.shape not in expected:
            raise InputError(
                f"the model returns shape {tuple(output.shape)} for 2 {self.kind.noun}, not one logit for each of "
                f"{num_classes} classes"
            )
        self._batches = BatchLimit(self.device)
        self._choose_fast_path()
        self.example_bytes = max(1, activation_bytes(self.model, self._trial) // 2)
        """About what training holds for each input of a batch."""
        if self.device.type == "cpu" and not self._norms:  # batch norm would give other results in smaller batches
            self._batches.largest = max(1, WORKING_BYTES // self.example_bytes)

    @property
    def largest_batch(self) -> int:
        """Of `logits` and `gradients`. It is halved whenever the device runs out of memory."""
        return self._batches.largest

    @property
    def mixes_batches(self) -> bool:
        """Whether it has batch norm that takes its statistics from the batch in training."""
        return bool(self._norms)

    def __call__(self, inputs: Inputs) -> Tensor:
        return self.logits_in(self.output(inputs))

    def logits_in(self, output: Any) -> Tensor:
        logits = main_output(output)
        return logits.float() if self._precision.bfloat16 else logits

    def keep_to_float32(self) -> None:
        """From now on. In bfloat16, rounding lets the rest of a batch move an input's gradient by a tenth or more."""
        self._precision = replace(self._precision, bfloat16=False)

    def loss_of(self, output: Any, targets: Tensor, class_weights: Tensor | None = None) -> Tensor:
        """The task's own, or else cross-entropy. `class_weights` apply only to that."""
        output = self.logits_in(output) if is_cross_entropy(self._loss) else getattr(output, "logits", output)
        return mean_loss(self._loss, output, targets, class_weights, binary=self.num_classes == 1)

    def load(self, state: StateView) -> None:
        """The shared tensors, with or without the base. A frozen parameter takes over the memory of its tensor."""
        frozen = state.keys() & self.schema.base.keys()
        live = self.model.state_dict(keep_vars=True) if frozen else {}
        taken = {name for name in frozen if isinstance(live[name], nn.Parameter)}
        if missing := self.schema.tensors.keys() - state.keys():
            raise InputError(f"tensor {min(missing)!r} is missing")
        for name in taken:
            layout = self._precision.layout if live[name].dim() == 4 else torch.contiguous_format
            live[name].data = state[name].to(self.device, live[name].dtype, memory_format=layout)
        load_part(self.model, {name: tensor for name, tensor in state.items() if name not in taken})

    def state(self) -> State:
        """A copy of the whole loaded state, in the dtypes of the user's model."""
        return self._copied(self.schema.whole)

    def shared(self) -> State:
        """The part of that which trains, and so travels."""
        return self._copied(self.schema.tensors)

    def _copied(self, layout: Layout) -> State:
        live = self.model.state_dict()
        return snapshot({name: live[name].to(dtype) for name, (_, dtype) in layout.items()})

    def output(self, inputs: Inputs) -> Any:
        """As the model returns it."""
        inputs = each(inputs, lambda tensor: tensor.to(self.device, copy=True))  # it may be changed in place
        if self._preprocess is not None:
            inputs = self._preprocess(inputs)
        if isinstance(inputs, Tensor) and inputs.dim() == 4:
            inputs = inputs.contiguous(memory_format=self._precision.layout)
        with torch.autocast("cpu", torch.bfloat16, self._precision.bfloat16, cache_enabled=False):
            return call(self.model, inputs)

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

    def trainable(self) -> list[Tensor]:
        parameters: list[Tensor] = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if not parameters:
            raise InputError("the model has no trainable parameter")
        return parameters

    def output_parameters(self) -> list[str]:
        """The weight and any bias of the head, the layer that makes the logits."""
        return list(self._head)

    @cached_property
    def _head(self) -> list[str]:
        return find_head(self.model, lambda: self(self.kind.example()), self.num_classes)

    @cached_property
    def prior_bias(self) -> str | None:
        """The name of the bias that can carry a class mix: the head's, if it trains and adds to the logits."""
        name = next((name for name in self._head[1:] if self.classifies and name in self.schema.parameters), None)
        fits = name and adds_to_logits(self.model.get_parameter(name), lambda: self(self.kind.example()))
        return name if fits else None

    @contextmanager
    def using(self, statistics: Statistics) -> Iterator[None]:
        """Switches batch norm alone. Dropout stays off, so that a measurement is repeatable."""
        before = [(layer.training, layer.track_running_stats) for layer in self._norms.values()]
        for name, layer in self._norms.items():
            layer.train(statistics != "running")
            in_base = f"{name}.running_mean" in self.schema.base
            layer.track_running_stats &= statistics == "running" or (statistics == "drifting" and not in_base)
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
    def logits(self, images: Inputs, *, statistics: Statistics = "running", batch_size: int = 256) -> Tensor:
        with self.using(statistics):
            if isinstance(images, dict):
                return self(images)
            groups = self.kind.parts(images, len(images))
            parts = [images] if len(groups) == 1 else [images[rows] for rows in groups]
            found = self._batches.run(
                lambda size: torch.cat([self(batch) for part in parts for batch in in_batches(part, size)]),
                min(batch_size, len(images)),
            )
            return found if len(groups) == 1 else found[torch.cat(list(groups)).argsort()]

    def gradients(
        self, images: Tensor, labels: Tensor, weights: Sequence[Tensor], statistics: Statistics
    ) -> tuple[Tensor, list[Tensor]]:
        """The mean cross-entropy, and its gradient for each of `weights`."""

        def step(images: Tensor, labels: Tensor) -> Sequence[Tensor]:
            loss = functional.cross_entropy(self(images), labels)
            return loss.detach(), *torch.autograd.grad(loss, weights, materialize_grads=True)

        def in_parts(size: int) -> Sequence[Tensor]:
            if size == len(images):
                return step(images, labels)
            totals = [torch.zeros((), device=self.device), *map(torch.zeros_like, weights)]
            for part in zip(in_batches(images, size), in_batches(labels, size), strict=True):
                torch._foreach_add_(totals, list(step(*part)), alpha=len(part[0]) / len(images))
            return totals

        with self.using(statistics), torch.enable_grad():
            loss, *gradients = self._batches.run(in_parts, len(images))
        return loss, gradients

    def within_memory(self, work: Callable[[int], Result], size: int) -> Result:
        """`work` is told how many inputs it may take at once, and is begun again with fewer if memory runs out."""
        return self._batches.run(work, size)

    @torch.no_grad()
    def _trial(self) -> Tensor:
        try:
            with blaming(self.device):
                output = self(self.kind.example())
        except CowardError:
            raise
        except (RuntimeError, ValueError, TypeError, LookupError, AssertionError) as error:
            given = f"{self.kind.noun} of shape {self.input_shape}" if self.input_shape else "its example"
            raise InputError(f"the model cannot take {given}: {str(error).partition(chr(10))[0]}") from error
        if output.shape[:1] != (2,):
            raise InputError(f"the model returns shape {tuple(output.shape)} for a batch of 2, not a row for each")
        return output

    def _choose_fast_path(self) -> None:
        native = has_native_bfloat16(self.device) and not strides_past_its_input(self.model, self._trial)
        wanted = native and self._loss is None
        for self._precision in fastest_first(bfloat16=wanted):
            self._precision.arrange(self.model)
            try:
                self.logits(self.kind.example())
            except (RuntimeError, TypeError):
                continue
            return


def _on(device: torch.device, step: Any) -> Any:
    return copy.deepcopy(step).to(device) if isinstance(step, nn.Module) else step


def require_images(network: Network, what: str) -> None:
    if not (network.classifies and isinstance(network.kind, Images) and network.kind.has_watermark):
        raise InputError(f"{what} is only for classifiers of 2D images")
