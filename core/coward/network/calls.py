"""Calling a model as it expects to be called, and finding the logits in what it returns."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from coward.data.examples import Inputs
from coward.errors import InputError


def call(model: nn.Module, inputs: Inputs) -> Any:
    """A dict's keys are arguments, unless the model takes the dict itself."""
    if isinstance(inputs, dict):
        try:
            inspect.signature(model.forward).bind(**inputs)
        except TypeError:
            return model(inputs)
        return model(**inputs)
    return model(inputs)


def main_output(output: Any) -> Tensor:
    """Of an output object, a dict or a tuple. Auxiliary outputs come after it."""
    found = getattr(output, "logits", output)
    if isinstance(found, Mapping) and found:
        found = next((found[key] for key in ("logits", "out") if key in found), next(iter(found.values())))
    elif isinstance(found, tuple | list) and found:
        found = found[0]
    if not isinstance(found, Tensor):
        raise InputError(f"the model returns a {type(output).__name__}; make it return one tensor of logits")
    return found


@torch.no_grad()
def activation_bytes(model: nn.Module, run: Callable[[], object]) -> int:
    """The size of all that the model's layers put out during `run()`, which is about what training holds."""
    sizes = [0]

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        sizes.append(output.nbytes if isinstance(output, Tensor) else 0)

    with ExitStack() as stack:
        for layer in model.modules():
            if not (list(layer.children()) or isinstance(layer, torch.jit.ScriptModule)):
                stack.enter_context(layer.register_forward_hook(note))
        run()
    return sum(sizes)
