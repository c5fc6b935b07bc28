"""A task's loss: its own, or else cross-entropy."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

Loss = Callable[[Any, Tensor], Tensor]


def is_cross_entropy(loss: Loss | None) -> bool:
    return loss is None or loss is functional.cross_entropy or isinstance(loss, nn.CrossEntropyLoss)


def mean_loss(own: Loss | None, output: Any, targets: Tensor, class_weights: Tensor | None, *, binary: bool) -> Tensor:
    """`class_weights` apply only to cross-entropy. A `binary` model has one logit."""
    matched = isinstance(output, Tensor) and output.numel() == targets.numel()
    given = targets.to(output.dtype).view_as(output) if matched else targets
    if own is not None:
        return own(output, given).mean()
    if class_weights is None and not (matched and binary):
        return functional.cross_entropy(output, given)
    loss: Any = functional.binary_cross_entropy_with_logits if binary else functional.cross_entropy
    losses: Tensor = loss(output, given, reduction="none").view_as(targets)
    return (losses if class_weights is None else losses * class_weights[targets]).mean()
