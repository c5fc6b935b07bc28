"""CUDA graphs. A step on a small batch is mostly kernel launches, and a graph makes one launch of them all."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

Step = Callable[..., Sequence[Tensor]]


class Replays:
    """Captures a step of `model` once for each key and shape. Its outputs last until it is next replayed."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._captured: dict[Hashable, Step | None] = {}

    def __call__(self, key: Hashable, step: Step, *inputs: Tensor) -> Sequence[Tensor]:
        if (key := (key, *(tensor.shape for tensor in inputs))) not in self._captured:
            buffers = [(buffer, buffer.clone()) for buffer in self._model.buffers()]
            with torch.cuda.device(inputs[0].device):  # streams and graphs belong to the current device
                self._captured[key] = _captured(step, [tensor.clone() for tensor in inputs])
            for buffer, before in buffers:  # the trial runs must not move the running statistics
                buffer.copy_(before)
        return (self._captured[key] or step)(*inputs)

    def __getstate__(self) -> dict[str, Any]:
        """A graph holds addresses, so a copy of the model needs its own."""
        return vars(self) | {"_captured": {}}


def _captured(step: Step, slots: list[Tensor]) -> Step | None:
    """None if the step waits for the device, as a model that branches on its values does."""
    graph, aside = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    try:
        with torch.cuda.stream(aside):
            step(*slots)
            torch.cuda.set_sync_debug_mode("error")
            step(*slots)
    except RuntimeError as error:
        log.info("this model is planted without CUDA graphs: %s", error)
        return None
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(aside)
    with torch.cuda.graph(graph, stream=aside):  # its default stream is on whichever device first used one
        outputs = step(*slots)

    def replay(*inputs: Tensor) -> Sequence[Tensor]:
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor)
        with torch.cuda.device(slots[0].device):
            graph.replay()
        return outputs

    return replay
