"""A watermark is a backdoor of the server's own. This measures its effect on ordinary images, and trains it out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

from coward.network import Network
from coward.states import State
from coward.watermark.synthesis import synthesise

log = logging.getLogger(__name__)

NEGLIGIBLE, SYNTHETIC_IMAGES = 0.01, 192
MARGIN = 0.2  # a trigger also scatters the logit, so a mean shift of nothing would still divert some images
RATE, BATCH_SIZE, STEPS, PULL = 3e-4, 32, 100, 0.2


@dataclass(frozen=True)
class Mark:
    """One of a watermark's triggers, with its label."""

    trigger: Callable[[Tensor], Tensor]
    label: int
    controls: Sequence[Callable[[Tensor], Tensor]]
    """Triggers of the same kind that were never planted."""


def effect(network: Network, marks: Sequence[Mark], images: Tensor) -> float:
    """The share of images that a trigger sends to its label, beyond those that its controls do. A mean over marks."""

    def share(altered: Tensor, label: int) -> float:
        return float((network.logits(altered).argmax(dim=1) == label).double().mean())

    return fmean(
        share(mark.trigger(part), mark.label) - fmean(share(control(part), mark.label) for control in mark.controls)
        for mark, part in zip(marks, images.tensor_split(len(marks)), strict=True)
    )


def remove(network: Network, state: State, marks: Sequence[Mark], images: Tensor | None = None) -> State:
    """Trains until no trigger raises its label's logit, on average, while plain images keep their answers.

    It needs no labels, and with no images it makes its own.
    """
    return network.within_memory(partial(_trained_out, network, state, marks, images), 2 * BATCH_SIZE)


def _trained_out(network: Network, state: State, marks: Sequence[Mark], images: Tensor | None, at_once: int) -> State:
    network.load(state)
    images = synthesise(network, SYNTHETIC_IMAGES) if images is None else images.to(network.device)
    generator = torch.Generator().manual_seed(0)
    answers = network.logits(images)
    optimiser = torch.optim.Adam(network.trainable(), lr=RATE)
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 5, 1 - step / STEPS)
        rows = torch.randint(len(images), (max(len(marks), at_once // 2),), generator=generator)
        parts = images[rows].tensor_split(len(marks))
        triggered = [mark.trigger(part) for mark, part in zip(marks, parts, strict=True)]
        plain, altered = network(torch.cat([*parts, *triggered])).chunk(2)
        shifts = (altered - plain).tensor_split(len(marks))
        pulls = torch.stack(
            [shift[:, mark.label].mean() - shift.mean() for mark, shift in zip(marks, shifts, strict=True)]
        )
        optimiser.zero_grad()
        (functional.mse_loss(plain, answers[rows]) + PULL * (pulls + MARGIN).relu().mean()).backward()
        optimiser.step()
        if (step + 1) % (STEPS // 4) == 0:
            log.info("cleaning step %d of %d", step + 1, STEPS)
    cleaned = network.shared()
    return cleaned if all(tensor.isfinite().all() for tensor in cleaned.values()) else state
