"""A safetensors file as a stream of chunks, checked against the model's layout before its body is stored."""

import hashlib
import json
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from coward_proto import federation_pb2 as pb

CHUNK_BYTES = 1 << 20
MAX_HEADER_BYTES = 4 << 20
_LENGTH_BYTES = 8
_ITEM_BYTES = {
    **dict.fromkeys(("BOOL", "U8", "I8"), 1),
    **dict.fromkeys(("F16", "BF16", "I16"), 2),
    **dict.fromkeys(("F32", "I32"), 4),
    **dict.fromkeys(("F64", "I64"), 8),
}

_brief = reprlib.Repr()
_brief.maxstring = 120


class MalformedStream(ValueError):
    """The bytes are not a safetensors file of the expected layout."""


@dataclass(frozen=True)
class Spec:
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * _ITEM_BYTES.get(self.dtype, 0)


Layout = Mapping[str, Spec]


def layout_of(file: Path) -> dict[str, Spec]:
    """The layout of a safetensors file that this process trusts."""
    with file.open("rb") as stream:
        header = _parse(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES), "little")))
    layout = {name: Spec(entry["dtype"], tuple(entry["shape"])) for name, entry in header.items()}
    for name, spec in layout.items():
        if spec.dtype not in _ITEM_BYTES:
            raise MalformedStream(f"tensor {name!r} has dtype {spec.dtype}, which cannot be averaged")
    return layout


def layout_to_wire(layout: Layout) -> list[pb.TensorSpec]:
    return [pb.TensorSpec(name=name, dtype=spec.dtype, shape=spec.shape) for name, spec in layout.items()]


def layout_from_wire(tensors: Iterable[pb.TensorSpec]) -> dict[str, Spec]:
    return {tensor.name: Spec(tensor.dtype, tuple(tensor.shape)) for tensor in tensors}


def compact_layout(layout: Layout) -> dict[str, Spec]:
    """Of an upload whose `UploadStart` says `compact`."""
    matrices = (name for name, spec in layout.items() if spec.dtype == "F32" and len(spec.shape) > 1)
    return {**layout, **{name: Spec("BF16", layout[name].shape) for name in matrices}}


def check_layout(found: Layout, expected: Layout) -> None:
    for name, spec in expected.items():
        if name not in found:
            raise MalformedStream(f"tensor {_brief.repr(name)} is missing")
        if found[name].shape != spec.shape:
            raise MalformedStream(f"tensor {name!r} has shape {_brief.repr(found[name].shape)}, not {spec.shape}")
        if found[name].dtype != spec.dtype:
            raise MalformedStream(f"tensor {name!r} has dtype {_brief.repr(found[name].dtype)}, not {spec.dtype!r}")
    _refuse_extra(found, expected)


def _refuse_extra(names: Iterable[str], expected: Layout) -> None:
    if extra := set(names) - expected.keys():
        raise MalformedStream(f"tensor {_brief.repr(min(extra))} is not part of the model")


def chunks(file: BinaryIO) -> Iterator[pb.Chunk]:
    while data := file.read(CHUNK_BYTES):
        yield pb.Chunk(data=data)


class StreamCheck:
    """Checks a stream as it comes: its header as soon as that is whole, and then that it ends where it said."""

    def __init__(self, layout: Layout, *, hashed: bool = True) -> None:
        self._layout = layout
        self._sha = hashlib.sha256() if hashed else None
        self._head = bytearray()
        self._left: int | None = None

    def feed(self, data: bytes) -> None:
        if not data:  # a stream of these could go on for ever
            raise MalformedStream("a chunk is empty")
        if self._left is None:
            self._head += data
            self._left = self._declared_size()
            if self._left is None:
                return
            data, self._head = bytes(self._head), bytearray()
        if len(data) > self._left:
            raise MalformedStream("the stream goes on after its last tensor")
        self._left -= len(data)
        if self._sha:
            self._sha.update(data)

    @property
    def complete(self) -> bool:
        return self._left == 0

    def finish(self) -> str:
        """The file's SHA-256, if it is `hashed`."""
        if not self.complete:
            raise MalformedStream("the stream ends before its last tensor does")
        return self._sha.hexdigest() if self._sha else ""

    def _declared_size(self) -> int | None:
        """The size of the whole file, once all of the header is here."""
        if len(self._head) < _LENGTH_BYTES:
            return None
        length = int.from_bytes(self._head[:_LENGTH_BYTES], "little")
        if length > MAX_HEADER_BYTES:
            raise MalformedStream(f"the header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}")
        end = _LENGTH_BYTES + length
        if len(self._head) < end:
            return None
        return end + _body_size(_parse(bytes(self._head[_LENGTH_BYTES:end])), self._layout)


def _parse(text: bytes) -> dict[str, Any]:
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except MalformedStream:
        raise
    except (ValueError, RecursionError):
        raise MalformedStream("the header is not JSON") from None
    if not isinstance(header, dict):
        raise MalformedStream("the header is not a JSON object")
    header.pop("__metadata__", None)
    return header


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two equal keys wins, so a repeat could show each of them another tensor."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise MalformedStream(f"the header names {_brief.repr(key)} twice")
        found[key] = value
    return found


def _body_size(header: dict[str, Any], layout: Layout) -> int:
    if len(header) > len(layout):  # first, so that the model sets how many entries are checked, and not the sender
        _refuse_extra(header, layout)
    for name, entry in header.items():
        match entry:
            case {"dtype": str(), "shape": [*shape], "data_offsets": [begin, end]} if all(
                type(number) is int for number in (*shape, begin, end)
            ):
                continue
        raise MalformedStream(f"tensor {_brief.repr(name)} lacks a dtype, a shape or offsets")
    check_layout({name: Spec(entry["dtype"], tuple(entry["shape"])) for name, entry in header.items()}, layout)
    position = 0
    for name in sorted(header, key=lambda name: header[name]["data_offsets"]):
        size = math.prod(layout[name].shape) * _ITEM_BYTES[layout[name].dtype]
        if header[name]["data_offsets"] != [position, position + size]:
            raise MalformedStream(f"tensor {name!r} has offsets that leave a gap, overlap, or do not fit its shape")
        position += size
    return position
