"""Labelled inputs of any kind, in memory or read from disk a batch at a time."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from coward.errors import InputError

Inputs = Any
"""One batch of a model's inputs: a tensor, or a dict of them."""
Batch = tuple[Inputs, Tensor]


def each(inputs: Inputs, change: Callable[[Tensor], Tensor]) -> Inputs:
    return {name: change(tensor) for name, tensor in inputs.items()} if isinstance(inputs, dict) else change(inputs)


def beside(other: Tensor, tensor: Tensor) -> Tensor:
    """`tensor` on the device of `other`. A plain copy would first wait for all that a GPU has queued."""
    return tensor.to(other.device, non_blocking=other.is_cuda)


@dataclass(frozen=True)
class Stored:
    """Rows that stay on disk. `read` loads those with the given numbers, as one batch."""

    read: Callable[[list[int]], Inputs]
    rows: Tensor
    workers: int = 0
    """Threads that read ahead."""
    sizes: Tensor | None = None
    """For images: the height and width that each had before it was resized, once it has been read."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Tensor | slice) -> "Stored":
        return replace(self, rows=self.rows[indices])


def _loaded(rows: Tensor | Stored) -> Inputs:
    return rows.read(rows.rows.tolist()) if isinstance(rows, Stored) else rows


@dataclass(frozen=True)
class Examples:
    """A tensor of uint8 `inputs` holds images, and stands for floats in [0, 1]."""

    inputs: Any
    """A tensor with a row for each example, or `Stored`."""
    labels: Any
    """Class numbers, or a task's own targets, which may be `Stored` too."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: Tensor | slice) -> "Examples":
        if isinstance(indices, Tensor) and all(getattr(part, "is_cuda", False) for part in (self.inputs, self.labels)):
            indices = beside(self.inputs, indices)
        return Examples(self.inputs[indices], self.labels[indices])

    @property
    def has_classes(self) -> bool:
        """Whether each label is a class number."""
        return torch.is_tensor(self.labels) and self.labels.dim() == 1 and not self.labels.is_floating_point()

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.inputs.to(device), self.labels.to(device))

    def sample(self, count: int, seed: int) -> "Examples":
        """Up to `count` of them, drawn without repeats."""
        return self[torch.randperm(len(self), generator=torch.Generator().manual_seed(seed % 2**63))[:count]]

    def in_memory(self) -> "Examples":
        """For inputs that are one tensor."""
        return Examples(_loaded(self.inputs), _loaded(self.labels))

    def batch(self, indices: Tensor | slice = slice(None), device: str | torch.device = "cpu") -> Batch:
        """Inputs as the model takes them, and their labels."""
        return self[indices].in_memory()._on(device)

    def batches(self, indices: Sequence[Tensor], device: str | torch.device = "cpu") -> Iterator[Batch]:
        parts, workers = (self[rows] for rows in indices), getattr(self.inputs, "workers", 0)
        return (
            part._on(device) for part in (_read_ahead(parts, workers) if workers else map(Examples.in_memory, parts))
        )

    def _on(self, device: str | torch.device) -> Batch:
        inputs = each(self.inputs, lambda tensor: tensor.to(device).contiguous())
        return inputs / 255 if getattr(inputs, "dtype", None) == torch.uint8 else inputs, self.labels.to(device)


def _read_ahead(parts: Iterable[Examples], workers: int) -> Iterator[Examples]:
    """On threads, which start alike on every system. Decoding and resizing leave the interpreter free."""
    with ThreadPoolExecutor(workers) as pool:
        due = deque[Future[Examples]]()
        for part in parts:
            due.append(pool.submit(part.in_memory))
            if len(due) > 2 * workers:
                yield due.popleft().result()
        yield from (item.result() for item in due)


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count` equal, disjoint parts of a data set, counting from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"a shard is written I/N with I from 1 to N, such as 3/10, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    @property
    def rows(self) -> slice:
        return slice(self.number - 1, None, self.count)


@dataclass(frozen=True)
class Notes:
    """What a reader passed over or had to interpret: for each remark, the names that it applies to."""

    named: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, remark: str, name: object) -> None:
        self.named[remark][str(name)] = None

    def lines(self) -> Iterator[str]:
        for remark, names in self.named.items():
            shown = ", ".join(name for name, _ in zip(names, range(3), strict=False))
            yield f"{remark}: {len(names)} ({shown}{', ...' if len(names) > 3 else ''})"


@dataclass(frozen=True)
class RowNames(Sequence[str]):
    """`FILE:NUMBER` for each row, made when it is asked for."""

    file: str
    numbers: NDArray[Any]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Any:
        return (
            RowNames(self.file, self.numbers[rows]) if isinstance(rows, slice) else f"{self.file}:{self.numbers[rows]}"
        )

    def __iter__(self) -> Iterator[str]:
        return (f"{self.file}:{number}" for number in self.numbers.tolist())


@dataclass(frozen=True)
class Reading:
    """What a path held."""

    examples: Examples
    names: Sequence[str]
    """Where each example came from."""
    notes: Notes = field(default_factory=Notes)

    def part(self, shard: Shard) -> "Reading":
        return Reading(self.examples[shard.rows], self.names[shard.rows], self.notes)
