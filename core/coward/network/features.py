"""Training a head on features that were computed once. The frozen layers before it would give the same each time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn

from coward.data.examples import Inputs
from coward.inputs.tensors import Tensors
from coward.network import Network
from coward.network.retries import BatchLimit

TOLERANCE = 0.02  # of the largest logit, for bfloat16


class HeadNetwork(Network):
    """The same model, called with the inputs of its first trainable layer.

    The model's own code still runs, so whatever it does after that layer is done. The frozen layers before it only
    repeat what they once gave for an example, and the features take the place of that.
    """

    def __init__(self, whole: Network) -> None:
        vars(self).update(vars(whole), _head=whole.output_parameters(), prior_bias=whole.prior_bias)
        self._whole, self._example = whole, whole.kind.example()
        self._given: defaultdict[nn.Module, list[Any]] = defaultdict(list)
        self._first = self._trace()
        self.kind = Tensors(self.features(self._example))
        self._batches = BatchLimit(self.device)

    @torch.no_grad()
    def features(self, inputs: Inputs) -> Tensor:
        return self._features_and_logits(inputs)[0]

    @torch.no_grad()
    def fits(self, inputs: Inputs, count: int) -> bool:
        """Whether this batch of `count` has features of the usual shape, from which the same logits come."""
        features, logits = self._features_and_logits(inputs)
        if features.shape != (count, *self.kind.shape):
            return False
        try:
            found = self(features)
        except (RuntimeError, IndexError):
            return False
        return found.shape == logits.shape and bool((found - logits).abs().max() <= TOLERANCE * logits.abs().max())

    def output(self, inputs: Inputs) -> Any:
        with ExitStack() as stack:
            for layer, given in self._given.items():
                stack.enter_context(_answering(layer, cycle(given)))
            stack.enter_context(self._first.register_forward_pre_hook(lambda *_: inputs.to(self.device)))
            return self._whole.output(self._example)

    def _features_and_logits(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        found: list[Tensor] = []
        with self._first.register_forward_pre_hook(lambda _, given: found.append(given[0].float().clone())):
            logits = self._whole(inputs)
        return found[0], logits

    @torch.no_grad()
    def _trace(self) -> nn.Module:
        """Returns the first layer that trains, and notes what each largest frozen part before it gives."""
        trained: list[nn.Module] = []

        def note(layer: nn.Module, inputs: object, output: object) -> None:
            if not trained:
                self._given[layer].append(output)

        def watch(part: nn.Module, stack: ExitStack) -> None:
            if any(item.requires_grad for item in part.parameters(recurse=False)):
                stack.enter_context(part.register_forward_pre_hook(lambda layer, _: trained.append(layer)))
            elif any(item.requires_grad for item in part.parameters()) or isinstance(part, nn.ModuleList):
                for child in part.children():
                    watch(child, stack)
            elif any(True for _ in part.parameters()):
                stack.enter_context(part.register_forward_hook(note))

        with ExitStack() as stack:
            watch(self.model, stack)
            self._whole.output(self._example)
        return trained[0]


@contextmanager
def _answering(layer: nn.Module, answers: Iterator[Any]) -> Iterator[None]:
    layer.forward = lambda *inputs, **named: next(answers)
    try:
        yield
    finally:
        del layer.forward
