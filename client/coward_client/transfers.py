"""Moving a model each way, by way of a file, so that no second copy is in memory and a cut transfer can go on."""

import hashlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import grpc

from coward.errors import CowardError
from coward.io.progress import bar
from coward_client.link import DESCRIBE_SECONDS, Link
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import Layout, MalformedStream, StreamCheck, chunks

MOST_DETAILS_BYTES = 64 << 20


def download(link: Link, broadcast: pb.BroadcastId, layout: Layout, file: Path) -> bool:
    """False if the round has closed. The file is checked as strictly as the server checks an upload."""

    def attempt() -> bool:
        request = pb.BroadcastId(round=broadcast.round, digest=broadcast.digest, offset=_size(file))
        try:
            _receive(link.stub.Download(request, metadata=link.metadata), layout, file, lambda: broadcast.digest)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            return False
        return True

    return bool(_retried(link, attempt, file, f"model for round {broadcast.round}"))


def fetch_base(link: Link, digest: str, layout: Layout, file: Path) -> None:
    def attempt() -> None:
        request = pb.FetchRequest(digest=digest, offset=_size(file))
        _receive(link.stub.Fetch(request, metadata=link.metadata), layout, file, lambda: digest)

    _retried(link, attempt, file, "base")


def fetch_details(link: Link, named: pb.File) -> bytes:
    content = bytearray()

    def attempt() -> None:
        for chunk in link.stub.Fetch(pb.FetchRequest(digest=named.digest, offset=len(content)), metadata=link.metadata):
            content.extend(chunk.data)
            if not chunk.data or len(content) > min(named.bytes, MOST_DETAILS_BYTES):
                break

    link.retry(attempt, lambda: len(content))
    if hashlib.sha256(content).hexdigest() != named.digest:
        raise CowardError("the server's description of its task differs from its digest; join again")
    return bytes(content)


def collect(link: Link, layout: Layout, file: Path, *, first: bool = False) -> None:
    """The final model, or the `first`."""
    request = pb.CollectRequest(first=first)

    def note(chunk: pb.Chunk) -> bool:
        """The server sends empty chunks while it prepares the model."""
        request.digest = chunk.digest or request.digest
        return bool(chunk.data)

    def attempt() -> None:
        request.offset = _size(file)
        _receive(link.stub.Collect(request, metadata=link.metadata), layout, file, lambda: request.digest, note)

    file.unlink(missing_ok=True)
    _retried(link, attempt, file, "final model")


def upload(link: Link, start: pb.UploadStart, file: Path, before: Callable[[], object]) -> pb.Receipt:
    """`before` is called as each attempt begins."""
    held, attempts = 0, 0

    def parts(offset: int) -> Iterator[pb.UploadPart]:
        first = pb.UploadPart(start=start)
        first.start.offset = offset
        yield first
        with file.open("rb") as stream:
            stream.seek(offset)
            for chunk in chunks(stream):
                yield pb.UploadPart(chunk=chunk)
                reached(stream.tell())

    def attempt() -> pb.Receipt:
        nonlocal held, attempts
        before()
        if (attempts := attempts + 1) > 1:
            held = min(link.stub.Progress(start, DESCRIBE_SECONDS, link.metadata).received_bytes, _size(file))
        receipt: pb.Receipt = link.stub.Upload(parts(held), metadata=link.metadata)
        return receipt

    with bar("sending", _size(file)) as reached:
        return link.retry(attempt, lambda: held)


def _retried(link: Link, attempt: Callable[[], object], file: Path, what: str) -> object:
    is_resumed = bool(_size(file))
    try:
        return link.retry(attempt, lambda: _size(file))
    except MalformedStream as error:
        file.unlink(missing_ok=True)
        if is_resumed:  # the part from an earlier run may be what is damaged
            return _retried(link, attempt, file, what)
        raise CowardError(f"the server's {what} is unusable: {error}") from None


def _receive(
    stream: Any, layout: Layout, file: Path, digest: Callable[[], str], wanted: Callable[[pb.Chunk], bool] | None = None
) -> None:
    """Adds to what `file` holds. The first chunk says from where the server goes on."""
    try:
        arriving = filter(wanted or (lambda chunk: True), stream)
        first, check = next(arriving, None), StreamCheck(layout)
        with file.open("a+b") as sink, bar("receiving", sum(spec.size for spec in layout.values())) as reached:
            if first is not None:
                sink.truncate(min(first.offset, _size(file)))
            sink.seek(0)
            for chunk in chunks(sink):
                check.feed(chunk.data)
            for chunk in chain([] if first is None else [first], arriving):
                check.feed(chunk.data)
                sink.write(chunk.data)
                reached(sink.tell())
        if check.finish() != digest():
            raise MalformedStream("its digest is not the announced one")
    finally:
        stream.cancel()


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
