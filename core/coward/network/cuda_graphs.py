"""CUDA graphs. A step on a small batch is mostly kernel launches, and a graph makes one launch of them all."""

import logging
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

Step = Callable[..., Sequence[Any]]

MOST_BYTES = 1 << 30
"""That graphs hold on to, of one step's activations and again of all steps' outputs. A larger step gains nothing."""
_FIXED_LAYERS = ("torch.nn.", "torchvision.models.", "torchvision.ops.", "coward.")


def trains_alike_each_step(*parts: object) -> bool:
    """A graph runs no Python. In training, other people's layers may count their steps there, or draw lots."""
    layers = (layer for part in parts for layer in (part.modules() if isinstance(part, nn.Module) else [part]))
    return all(type(layer).__module__.startswith(_FIXED_LAYERS) for layer in layers if layer is not None)


class Replays:
    """Captures a step of `model` once for each key and shape. Its outputs last until any step is next called."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self._model, self._device = model, device
        self._steps: dict[Hashable, Step | None] = {}
        self._output_bytes = 0

    def __call__(self, key: Hashable, step: Step, *inputs: Tensor) -> Sequence[Any]:
        key = key, *((tensor.shape, tensor.dtype) for tensor in inputs)
        if key not in self._steps and self._output_bytes < MOST_BYTES:
            self._steps[key] = self._without_a_trace(step, [tensor.to(self._device, copy=True) for tensor in inputs])
        return (self._steps.get(key) or step)(*inputs)

    def __getstate__(self) -> dict[str, Any]:
        """A graph holds addresses, so a copy of the model needs its own."""
        return vars(Replays(self._model, self._device))

    @cached_property
    def _shared(self) -> tuple[Any, Any]:
        """With one pool and one stream, the graphs' activations all use the same memory."""
        return torch.cuda.graph_pool_handle(), torch.cuda.Stream(self._device)

    def _without_a_trace(self, step: Step, slots: list[Tensor]) -> Step | None:
        """Trial runs must neither move the running statistics nor use up dropout's random numbers."""
        buffers, (pool, aside) = [(buffer, buffer.clone()) for buffer in self._model.buffers()], self._shared
        aside.wait_stream(usual := torch.cuda.current_stream(self._device))
        try:
            with torch.cuda.device(self._device), torch.cuda.stream(aside), torch.random.fork_rng([self._device]):
                return self._captured(step, slots, pool, aside) if _stays_on_device(step, slots) else None
        except torch.OutOfMemoryError:
            del self._shared  # a pool ends with its last graph
            return None
        finally:
            usual.wait_stream(aside)
            for buffer, before in buffers:
                buffer.copy_(before)

    def _captured(self, step: Step, slots: list[Tensor], pool: Any, stream: Any) -> Step:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool, stream, capture_error_mode="thread_local"):
            outputs = step(*slots)
        self._output_bytes += sum(tensor.nbytes for tensor in (*slots, *outputs) if tensor is not None)

        def replay(*inputs: Tensor) -> Sequence[Any]:
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            with torch.cuda.device(slots[0].device):
                graph.replay()
            return outputs

        return replay


def _stays_on_device(step: Step, slots: list[Tensor]) -> bool:
    """Not if it waits for the device, as a model that branches on its values does, or draws lots on the host."""
    step(*slots)  # libraries may wait while they set themselves up
    lots, mode = torch.get_rng_state(), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")  # an error would reach the program's other threads too
        try:
            step(*slots)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    waited = any("called a synchronizing" in str(item.message) for item in caught)
    if waited or not torch.equal(lots, torch.get_rng_state()):
        log.info("this model runs without CUDA graphs, as it needs the host in mid-step")
        return False
    return True
