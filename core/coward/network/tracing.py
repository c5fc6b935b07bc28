"""Which of a model's layers really run, as a forward and a backward pass show."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import Tensor, nn


def layers_at_work(model: nn.Module, run: Callable[[], Tensor]) -> list[str]:
    """Those with weights of their own that are called, and whose output reaches the logits, in the order of the calls.

    A layer whose weights its parent reads, and that is never called, is not among them. No adapter beside it would run.
    """
    outputs: list[tuple[str, Tensor]] = []

    def noting(name: str) -> Callable[[nn.Module, object, object], Tensor | None]:
        def hook(layer: nn.Module, inputs: object, output: object) -> Tensor | None:
            if not (isinstance(output, Tensor) and output.is_floating_point()):
                return None
            outputs.append((name, probe := output.new_zeros((), requires_grad=True)))
            return output + probe

        return hook

    with ExitStack() as stack, torch.enable_grad():
        for name, layer in model.named_modules():
            if any(True for _ in layer.parameters(recurse=False)):
                stack.enter_context(layer.register_forward_hook(noting(name)))
        logits = run()
        reached = (
            torch.autograd.grad(logits.sum(), [probe for _, probe in outputs], allow_unused=True) if outputs else ()
        )
    return list({name: None for (name, _), gradient in zip(outputs, reached, strict=True) if gradient is not None})
