"""State dicts: naming them, copying them, and checking them against the global model."""

import hashlib
import math
import re
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from coward.errors import InputError

State = dict[str, Tensor]
StateView = Mapping[str, Tensor]

_WRAPPER_PREFIX = re.compile(r"(?:module\.|_orig_mod\.)*")


class MalformedState(InputError):
    """A state does not fit the model. The message names the tensor."""


def unwrap(model: nn.Module) -> nn.Module:
    """The plain model inside `torch.compile`, `DataParallel` or `DistributedDataParallel`."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    compiled = getattr(model, "_orig_mod", None)
    return unwrap(compiled) if isinstance(compiled, nn.Module) else model


def snapshot(state: StateView) -> State:
    """A contiguous copy on the CPU that shares no memory, as safetensors requires."""
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in state.items()
    }


def digest(state: StateView) -> str:
    """SHA-256 of a state's names and values."""
    sha = hashlib.sha256()
    for name in sorted(state):
        sha.update(name.encode())
        sha.update(state[name].cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return sha.hexdigest()


def nest(group: str, state: StateView) -> State:
    """`state` under one heading, so that several states fit in one flat mapping."""
    return {f"{group}/{name}": tensor for name, tensor in state.items()}


def unnest(group: str, state: StateView) -> State:
    return {name.removeprefix(f"{group}/"): tensor for name, tensor in state.items() if name.startswith(f"{group}/")}


def pack(text: str) -> Tensor:
    return torch.tensor(list(text.encode()), dtype=torch.uint8)


def unpack(tensor: Tensor) -> str:
    return bytes(tensor.tolist()).decode()


def check_values(state: StateView) -> None:
    for name, tensor in state.items():
        # A sum is finite only if every term is, and costs a tenth of testing each. It may also just overflow.
        if not (tensor.sum().isfinite() or tensor.isfinite().all()):
            raise MalformedState(f"tensor {name!r} holds NaN or infinity")
        if name.rpartition(".")[2] == "running_var" and (tensor < 0).any():
            raise MalformedState(f"tensor {name!r} holds a negative variance")


def has_frozen_buffers(model: nn.Module) -> bool:
    return bool(getattr(model, "frozen_buffers", False))


def tensors_of(model: nn.Module) -> State:
    """Its state, without what a layer's `get_extra_state` adds that is no tensor. That stays with each copy."""
    return {name: item for name, item in model.state_dict().items() if isinstance(item, Tensor)}


def load_part(model: nn.Module, state: StateView) -> None:
    """Copies in place, so devices, memory formats and tied weights stay. Tensors that `state` lacks are left alone."""
    given: Any = OrderedDict(state)
    given._metadata = {name: {"version": getattr(layer, "_version", 1)} for name, layer in model.named_modules()}
    if unexpected := model.load_state_dict(given, strict=False).unexpected_keys:
        raise MalformedState(f"tensor {unexpected[0]!r} is not part of the model")


Layout = dict[str, tuple[torch.Size, torch.dtype]]


@dataclass(frozen=True)
class Schema:
    """The names, shapes and dtypes of a model's state.

    Its shared tensors are the trainable parameters and the buffers that change. Only those are sent, scored and
    aggregated. The rest is its base.
    """

    tensors: Layout
    """The shared ones."""
    parameters: frozenset[str]
    """Those of them that are."""
    whole: Layout
    """With the base, in the model's own order."""

    @classmethod
    def of(cls, model: nn.Module, held: Collection[str] = ()) -> "Schema":
        plain = unwrap(model)
        trains = {name: item.requires_grad for name, item in plain.named_parameters(remove_duplicate=False)}
        whole = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors_of(plain).items()}
        shared = [name for name in whole if trains.get(name, not has_frozen_buffers(plain)) and name not in held]
        return cls({name: whole[name] for name in shared}, frozenset(trains.keys() & shared), whole)

    @cached_property
    def base(self) -> Layout:
        return {name: item for name, item in self.whole.items() if name not in self.tensors}

    def prefix(self, state: StateView) -> str:
        """What a wrapper such as `DataParallel` has put before every name in `state`."""
        first = next(iter(self.tensors or self.whole), "")
        prefixes = (name.removesuffix(first) for name in state if isinstance(name, str) and name.endswith(first))
        return min((prefix for prefix in prefixes if _WRAPPER_PREFIX.fullmatch(prefix)), key=len, default="")

    def conform(self, state: object) -> State:
        """The shared tensors of `state` on the CPU, under the model's own names and in their order.

        Raises `MalformedState`. Whatever it holds for the base is neither checked nor used.
        """
        if not isinstance(state, Mapping):
            raise MalformedState(f"expected a state dict, not {type(state).__name__}")
        prefix = self.prefix(state)
        plain = _checked(state, prefix, self.tensors)
        extra = set(map(str, state.keys() - {prefix + name for name in self.whole}))
        if extra := {name for name in extra if not name.endswith("_extra_state")}:
            raise MalformedState(f"tensor {min(extra)!r} is not part of the model")
        return plain

    def base_in(self, state: StateView) -> State:
        """As much of the base as `state` holds, checked as `conform` checks the rest."""
        prefix = self.prefix(state)
        return _checked(state, prefix, {name: item for name, item in self.base.items() if prefix + name in state})

    def vector(self, state: StateView) -> Tensor:
        """The parameters, end to end."""
        return torch.cat([state[name].flatten().float() for name in self.tensors if name in self.parameters])

    def distance(self, state: StateView, origin: StateView) -> float:
        """The Euclidean norm of the update from `origin` to `state`, over parameters."""
        return math.hypot(*(distance(state[name], origin[name]) for name in self.tensors if name in self.parameters))


def _checked(state: Mapping[str, object], prefix: str, layout: Layout) -> State:
    plain = {}
    for name, (shape, dtype) in layout.items():
        tensor = state.get(prefix + name)
        if tensor is None:
            raise MalformedState(f"tensor {name!r} is missing")
        if not isinstance(tensor, Tensor) or tensor.layout != torch.strided or tensor.is_meta:
            raise MalformedState(f"{name!r} is not a dense tensor")
        if tensor.shape != shape:
            raise MalformedState(f"tensor {name!r} has shape {tuple(tensor.shape)}, not {tuple(shape)}")
        if tensor.dtype != dtype:
            raise MalformedState(f"tensor {name!r} has dtype {tensor.dtype}, not {dtype}")
        plain[name] = tensor.detach().cpu()
    check_values(plain)
    return plain


def distance(tensor: Tensor, origin: Tensor, squares: float | None = None) -> float:
    """In float32, unless the squares would overflow or vanish there. A caller may give their sum."""
    if tensor.dtype == torch.float32:
        if squares is None:
            squares = float((change := (tensor - origin).flatten()) @ change)
        if 1e-20 < squares < math.inf:
            return math.sqrt(squares)
        if torch.equal(tensor, origin):
            return 0.0
    return float((tensor.double() - origin.double()).norm())
