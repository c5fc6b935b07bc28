"""Moving one model each way, by way of a file, so that neither direction holds a second copy in memory."""

from collections.abc import Iterator
from pathlib import Path

import grpc

from coward.errors import CowardError
from coward_client.link import Link
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import Assembler, Layout, MalformedStream, chunks


def download(link: Link, broadcast: pb.BroadcastId, layout: Layout, file: Path) -> bool:
    """False if the round has closed. The file is checked as strictly as the server checks an upload."""
    stream = link.stub.Download(broadcast, metadata=link.metadata)
    try:
        if _receive(stream, layout, file) != broadcast.digest:
            raise MalformedStream("its digest is not the announced one")
    except MalformedStream as error:
        raise CowardError(f"the server's model for round {broadcast.round} is unusable: {error}") from None
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.NOT_FOUND:
            raise
        return False
    finally:
        stream.cancel()
    return True


def collect(link: Link, layout: Layout, file: Path) -> None:
    """The final model. The rounds have ended, so the link is told to make one more call."""

    def attempt() -> None:
        stream = link.stub.Collect(pb.CollectRequest(), metadata=link.metadata)
        try:
            _receive((chunk for chunk in stream if chunk.data), layout, file)
        except MalformedStream as error:
            raise CowardError(f"the server's final model is unusable: {error}") from None
        finally:
            stream.cancel()

    link.ended.clear()
    try:
        link.retry(attempt)
    finally:
        link.ended.set()


def _receive(stream: Iterator[pb.Chunk], layout: Layout, file: Path) -> str:
    with file.open("wb") as sink:
        assembler = Assembler(layout, sink)
        for chunk in stream:
            assembler.feed(chunk.data)
        return assembler.finish()


def upload(link: Link, start: pb.UploadStart, file: Path) -> pb.Receipt:
    def parts() -> Iterator[pb.UploadPart]:
        yield pb.UploadPart(start=start)
        with file.open("rb") as stream:
            yield from (pb.UploadPart(chunk=chunk) for chunk in chunks(stream))

    receipt: pb.Receipt = link.stub.Upload(parts(), metadata=link.metadata)
    return receipt
