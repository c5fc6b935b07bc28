"""State dicts: naming them, copying them, and checking them against the global model."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Schema:
    """The names, shapes and dtypes of a model's state, and which of its tensors are parameters."""

    tensors: dict[str, tuple[torch.Size, torch.dtype]]
    parameters: frozenset[str]
    frozen: frozenset[str] = frozenset()

    @classmethod
    def of(cls, model: nn.Module) -> "Schema":
        plain = unwrap(model)
        return cls(
            {name: (tensor.shape, tensor.dtype) for name, tensor in plain.state_dict().items()},
            frozenset(name for name, _ in plain.named_parameters(remove_duplicate=False)),
            frozenset(name for name, item in plain.named_parameters(remove_duplicate=False) if not item.requires_grad),
        )

    def prefix(self, state: StateView) -> str:
        """What a wrapper such as `DataParallel` has put before every name in `state`."""
        first = next(iter(self.tensors), "")
        prefixes = (name.removesuffix(first) for name in state if isinstance(name, str) and name.endswith(first))
        return min((prefix for prefix in prefixes if _WRAPPER_PREFIX.fullmatch(prefix)), key=len, default="")

    def conform(self, state: object) -> State:
        """`state` on the CPU, under the model's own names and in their order. Raises `MalformedState`."""
        if not isinstance(state, Mapping):
            raise MalformedState(f"expected a state dict, not {type(state).__name__}")
        prefix = self.prefix(state)
        plain = {}
        for name, (shape, dtype) in self.tensors.items():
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
        if extra := state.keys() - {prefix + name for name in plain}:
            raise MalformedState(f"tensor {min(map(str, extra))!r} is not part of the model")
        check_values(plain)
        return plain

    def vector(self, state: StateView) -> Tensor:
        """The parameters, end to end."""
        return torch.cat([state[name].flatten().float() for name in self.tensors if name in self.parameters])

    def distance(self, state: StateView, origin: StateView) -> float:
        """The Euclidean norm of the update from `origin` to `state`, over parameters."""
        return math.hypot(*(distance(state[name], origin[name]) for name in self.tensors if name in self.parameters))


def distance(tensor: Tensor, origin: Tensor) -> float:
    """In float32, unless the squares would overflow or vanish there."""
    if tensor.dtype == torch.float32:
        change = (tensor - origin).flatten()
        if 1e-20 < (squares := float(change @ change)) < math.inf:
            return math.sqrt(squares)
        if torch.equal(tensor, origin):
            return 0.0
    return float((tensor.double() - origin.double()).norm())
