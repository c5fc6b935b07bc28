"""The calls of `federation.proto`. They run on one event loop, and leave disk and tensor work to other threads."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import grpc
from safetensors.torch import load_file

from coward.states import MalformedState
from coward.states.delta import halved
from coward.states.storage import check_upload, expand_upload
from coward_proto import HEARTBEAT_SECONDS, PROTOCOL_VERSION
from coward_proto import federation_pb2 as pb
from coward_proto.federation_pb2_grpc import FederationServicer
from coward_proto.tensors import CHUNK_BYTES, Assembler, MalformedStream, compact_layout, layout_from_wire
from coward_server.admin.export import FinalModel
from coward_server.metrics import Meter
from coward_server.rounds import evaluations
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.uploads import Upload
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.transport.auth import Authenticator, Context

log = logging.getLogger(__name__)

SENDING_BYTES, SMALLEST_CHUNK_BYTES = 24 << 20, 64 << 10
_CLOSED = (grpc.StatusCode.NOT_FOUND, "that round is not open to this site")


class Servicer(FederationServicer):
    def __init__(
        self, description: pb.Description, auth: Authenticator, clients: ClientManager, meter: Meter, folder: Folder
    ) -> None:
        self._description = description
        self._layout = layout_from_wire(description.tensors)
        self._compact_layout = compact_layout(self._layout, halved(load_file(Checkpoints(folder).head_file())))
        self._auth = auth
        self._clients = clients
        self._meter = meter
        self._spool = folder.spool
        self._final = FinalModel(folder)
        self._sending = 0

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.Description:
        site, _ = await self._auth.identify(context)
        if request.protocol_version > PROTOCOL_VERSION:
            spoken = f"the server speaks protocol version {PROTOCOL_VERSION}, not {request.protocol_version}"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{spoken}; ask the operator to upgrade Coward")
        description = pb.Description(site=site, finished=self._clients.finished)
        description.MergeFrom(self._description)
        self._clients.note_intent(site, request.will_collect)
        if description.finished:
            self._clients.note_told(site)
        return description

    async def Attend(self, request: pb.AttendRequest, context: Context) -> None:
        loop, news = asyncio.get_running_loop(), asyncio.Event()
        async with self._auth.stream("attend", context) as site:
            with self._clients.attending(site, lambda: loop.call_soon_threadsafe(news.set)):
                sent = None
                while not self._clients.finished:
                    notice = pb.Notice(heartbeat=pb.Heartbeat())
                    if (work := self._clients.assignment(site)) and sent != (work[1].broadcast.round, work[0]):
                        sent, notice = (work[1].broadcast.round, work[0]), pb.Notice(assignment=work[1])
                    await context.write(notice)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(news.wait(), HEARTBEAT_SECONDS)
                    news.clear()
                await context.write(pb.Notice(finished=pb.Finished()))
                self._clients.note_told(site)

    async def Download(self, request: pb.BroadcastId, context: Context) -> None:
        async with self._auth.stream("download", context) as site:
            if (file := self._clients.broadcast_file(site, request)) is None:
                await context.abort(*_CLOSED)
            await self._send(file, context)

    async def Collect(self, request: pb.CollectRequest, context: Context) -> None:
        async with self._auth.stream("download", context) as site:
            if not self._clients.finished:
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the last round is not over")
            with self._clients.collection_by(site):
                made, waited = self._final.file(), 0
                while not made.done():
                    await asyncio.sleep(0.1)
                    if (waited := waited + 1) % 100 == 0:  # keeps proxies from cutting the stream
                        await context.write(pb.Chunk())
                if error := made.exception():
                    log.error("cannot prepare the final model: %s", error)
                    await context.abort(
                        grpc.StatusCode.FAILED_PRECONDITION, "the server cannot prepare the final model"
                    )
                await self._send(made.result(), context)

    async def Upload(self, parts: AsyncIterator[pb.UploadPart], context: Context) -> pb.Receipt:
        async with self._auth.stream("upload", context) as site:
            first = await anext(parts, pb.UploadPart())
            if not first.HasField("start"):
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "an upload begins with an UploadStart")
            start = first.start
            if receipt := self._clients.settled(site, start.broadcast):
                return receipt
            try:
                file = await self._store(site, start, parts)
            except (MalformedStream, MalformedState) as error:
                return self._clients.refuse(site, start.broadcast, str(error))
            except OSError as error:  # the site is not at fault, and will send it again
                if receipt := self._clients.settled(site, start.broadcast):  # the round closed, and took the file
                    return receipt
                log.error("cannot store the upload of %r in %s: %s", site, self._spool, error.strerror)
                await context.abort(grpc.StatusCode.UNAVAILABLE, "the server cannot store uploads at present")
            if file is None:
                return pb.Receipt(status=pb.Receipt.STATUS_STALE)
            count = start.num_examples if start.HasField("num_examples") else None
            evaluation = evaluations.checked(site, start, self._description.classes)
            return self._clients.deliver(site, start.broadcast, Upload(file, count, evaluation))

    async def Rehearse(self, chunks: AsyncIterator[pb.Chunk], context: Context) -> pb.Rehearsal:
        async with self._auth.stream("rehearse", context):
            received = 0
            async for chunk in chunks:
                received += len(chunk.data)
                if received > self._description.model_bytes or not chunk.data:
                    await context.abort(
                        grpc.StatusCode.INVALID_ARGUMENT, "send model_bytes, in chunks that are not empty"
                    )
            return pb.Rehearsal(received_bytes=received)

    async def _send(self, file: Path, context: Context) -> None:
        """The more downloads at once, the smaller their chunks: gRPC holds several copies of each."""
        self._sending += 1
        try:
            with file.open("rb") as stream:
                while data := await asyncio.to_thread(stream.read, self._chunk_bytes()):
                    await context.write(pb.Chunk(data=data))
                    self._meter.sent(len(data))
        finally:
            self._sending -= 1

    def _chunk_bytes(self) -> int:
        return min(CHUNK_BYTES, max(SMALLEST_CHUNK_BYTES, SENDING_BYTES // self._sending))

    async def _store(self, site: str, start: pb.UploadStart, parts: AsyncIterator[pb.UploadPart]) -> Path | None:
        """The checked file, or None if the round closed first. A site's name is never part of a path."""
        handle, name = tempfile.mkstemp(dir=self._spool, suffix=".upload")
        file = Path(name)
        try:
            with open(handle, "wb") as sink:  # noqa: PTH123 - a descriptor
                assembler = Assembler(self._compact_layout if start.compact else self._layout, sink, hashed=False)
                async for part in parts:
                    if (broadcast := self._clients.broadcast_file(site, start.broadcast)) is None:
                        file.unlink(missing_ok=True)
                        return None
                    if not part.HasField("chunk"):
                        raise MalformedStream("only chunks may follow the UploadStart")
                    data = part.chunk.data
                    del part  # every upload at once would hold its last chunk, twice over
                    self._meter.received(len(data))
                    await asyncio.to_thread(assembler.feed, data)
                    del data
                if not assembler.complete:
                    # When a link is cut, gRPC ends the stream just before it cancels the call. That is no refusal.
                    await asyncio.sleep(0.5)
                assembler.finish()
            if start.compact and broadcast:
                await asyncio.to_thread(expand_upload, file, broadcast)
            else:
                await asyncio.to_thread(check_upload, file)
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        return file
