"""The calls of `federation.proto`. They run on one event loop, and leave disk and tensor work to other threads."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import grpc

from coward.errors import InputError
from coward.states import MalformedState
from coward.states.storage import check_upload, expand_upload
from coward_proto import HEARTBEAT_SECONDS, MODELS, PROTOCOL_VERSION
from coward_proto import federation_pb2 as pb
from coward_proto.federation_pb2_grpc import FederationServicer
from coward_proto.tensors import CHUNK_BYTES, MalformedStream, compact_layout, layout_from_wire
from coward_server.metrics import Meter
from coward_server.rounds import class_mix, evaluations
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.uploads import Upload
from coward_server.storage.folder import Folder
from coward_server.survey.summaries import checked_summary
from coward_server.transport.auth import Authenticator, Context
from coward_server.transport.description import Offer
from coward_server.transport.final_model import FinalModel
from coward_server.transport.receiving import Incoming, Receiver

log = logging.getLogger(__name__)

SENDING_BYTES, SMALLEST_CHUNK_BYTES = 24 << 20, 64 << 10
_CLOSED = (grpc.StatusCode.NOT_FOUND, "that round is not open to this site")
_TOO_OLD = (grpc.StatusCode.FAILED_PRECONDITION, "this server needs Coward 0.2 or later; upgrade Coward at this site")


class Servicer(FederationServicer):
    def __init__(self, offer: Offer, auth: Authenticator, clients: ClientManager, meter: Meter, folder: Folder) -> None:
        self._offer = offer
        self._layout = layout_from_wire(offer.description.tensors)
        self._auth = auth
        self._clients = clients
        self._meter = meter
        self._spool, self._ledger, self._spec = folder.spool, folder.ledger, folder.task_spec()
        self._receiver = Receiver(folder.spool)
        self._final = FinalModel(folder, self._layout.keys())
        self._sending = 0

    async def Describe(self, request: pb.DescribeRequest, context: Context) -> pb.Description:
        site, _ = await self._auth.identify(context)
        if request.protocol_version > PROTOCOL_VERSION:
            spoken = f"the server speaks protocol version {PROTOCOL_VERSION}, not {request.protocol_version}"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{spoken}; ask the operator to upgrade Coward")
        if not request.holds_base:
            await context.abort(*_TOO_OLD)
        description = pb.Description(site=site, finished=(ending := self._clients.ending) is not None, ending=ending)
        description.MergeFrom(self._offer.description)
        self._clients.note_intent(site, request.will_collect)
        if request.declines:
            self._clients.note_declining(site)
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
                        sent = work[1].broadcast.round, work[0]
                        notice = pb.Notice(assignment=work[1])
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
            await self._send(file, request.offset, context)

    async def Fetch(self, request: pb.FetchRequest, context: Context) -> None:
        async with self._auth.stream("fetch", context):
            if (file := self._offer.files.get(request.digest)) is None:
                await context.abort(grpc.StatusCode.NOT_FOUND, "the server has no file with that digest")
            await self._send(file, request.offset, context)

    async def Collect(self, request: pb.CollectRequest, context: Context) -> None:
        async with self._auth.stream("download", context) as site:
            if not self._clients.finished:
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the last round is not over")
            with self._clients.collection_by(site):
                made, waited = self._final.file(first=request.first), 0
                while not made.done():
                    await asyncio.sleep(0.1)
                    if (waited := waited + 1) % 100 == 0:  # keeps proxies from cutting the stream
                        await context.write(pb.Chunk())
                if error := made.exception():
                    log.error("cannot prepare the final model: %s", error)
                    await context.abort(
                        grpc.StatusCode.FAILED_PRECONDITION, "the server cannot prepare the final model"
                    )
                file, digest = made.result()
                await self._send(file, request.offset if request.digest == digest else 0, context, digest)

    async def Conclude(self, request: pb.Conclusion, context: Context) -> pb.Noted:
        site, _ = await self._auth.identify(context)
        if (ending := self._clients.ending) and ending.round == request.round:
            classes, given = self._offer.description.classes, request.models
            found = {
                name: evaluations.checked(site, ending.round, given[name], classes) for name in MODELS if name in given
            }
            if sound := {name: item for name, item in found.items() if item and item.examples}:
                await asyncio.to_thread(self._ledger.add_conclusion, sound)
            self._clients.note_conclusion(site, more=request.more)
        return pb.Noted()

    async def Share(self, request: pb.DataSummary, context: Context) -> pb.Noted:
        async with self._auth.stream("share", context) as site:
            try:
                content = await asyncio.to_thread(checked_summary, request.json, self._spec)
            except InputError as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            await asyncio.to_thread(self._ledger.set_summary, site, content)
            return pb.Noted()

    async def Progress(self, request: pb.UploadStart, context: Context) -> pb.Rehearsal:
        site, _ = await self._auth.identify(context)
        incoming = self._receiver.find(site, request)
        return pb.Rehearsal(received_bytes=incoming.received if incoming else 0)

    async def Upload(self, parts: AsyncIterator[pb.UploadPart], context: Context) -> pb.Receipt:
        async with self._auth.stream("upload", context) as site:
            first = await anext(parts, pb.UploadPart())
            if not first.HasField("start"):
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "an upload begins with an UploadStart")
            start, incoming = first.start, self._receiver.find(site, first.start)
            broadcast, layout = start.broadcast, compact_layout(self._layout) if start.compact else self._layout
            if receipt := self._clients.settled(site, broadcast):
                return receipt
            if start.offset > (incoming.received if incoming else 0):
                await context.abort(grpc.StatusCode.OUT_OF_RANGE, "the server holds less of this upload")
            try:
                incoming = incoming or self._receiver.begin(site, start, layout)
                if not await self._store(site, incoming, start, parts):
                    self._receiver.drop(site)
                    return pb.Receipt(status=pb.Receipt.STATUS_STALE)
            except (MalformedStream, MalformedState) as error:
                self._receiver.drop(site)
                return self._clients.refuse(site, broadcast, str(error))
            except OSError as error:  # the site is not at fault, and will send it again
                self._receiver.drop(site)
                if receipt := self._clients.settled(site, broadcast):  # the round closed, and took the file
                    return receipt
                log.error("cannot store the upload of %r in %s: %s", site, self._spool, error.strerror)
                await context.abort(grpc.StatusCode.UNAVAILABLE, "the server cannot store uploads at present")
            except asyncio.CancelledError:
                if not start.id:  # it cannot be continued
                    self._receiver.drop(site, incoming)
                raise
            count = start.num_examples if start.HasField("num_examples") else None
            classes = self._offer.description.classes
            measured = start.HasField("evaluation")
            evaluation = evaluations.checked(site, broadcast.round, start.evaluation, classes) if measured else None
            shares = class_mix.checked(start, len(classes))
            upload = Upload(incoming.file, count, evaluation, shares, evaluations.checked_privacy(start))
            return self._clients.deliver(site, broadcast, upload)

    async def Rehearse(self, chunks: AsyncIterator[pb.Chunk], context: Context) -> pb.Rehearsal:
        async with self._auth.stream("rehearse", context):
            received = 0
            async for chunk in chunks:
                received += len(chunk.data)
                if (
                    received > self._offer.description.model_bytes + self._offer.description.base.bytes
                    or not chunk.data
                ):
                    await context.abort(
                        grpc.StatusCode.INVALID_ARGUMENT, "send model_bytes, in chunks that are not empty"
                    )
            return pb.Rehearsal(received_bytes=received)

    async def _send(self, file: Path, offset: int, context: Context, digest: str = "") -> None:
        """The more downloads at once, the smaller their chunks: gRPC holds several copies of each."""
        self._sending += 1
        try:
            with file.open("rb") as stream:
                offset = stream.seek(min(offset, file.stat().st_size))
                while data := await asyncio.to_thread(stream.read, self._chunk_bytes()):
                    await context.write(pb.Chunk(data=data, offset=offset, digest=digest))
                    self._meter.sent(len(data))
                    offset += len(data)
        finally:
            self._sending -= 1

    def _chunk_bytes(self) -> int:
        return min(CHUNK_BYTES, max(SMALLEST_CHUNK_BYTES, SENDING_BYTES // self._sending))

    async def _store(
        self, site: str, incoming: Incoming, start: pb.UploadStart, parts: AsyncIterator[pb.UploadPart]
    ) -> bool:
        """Leaves the shared tensors in `incoming.file`, checked. False if the round closed first."""
        broadcast, offset = start.broadcast, start.offset
        async for part in parts:
            if self._clients.broadcast_file(site, broadcast) is None:
                return False
            if not part.HasField("chunk"):
                raise MalformedStream("only chunks may follow the UploadStart")
            data = part.chunk.data
            del part  # every upload at once would hold its last chunk, twice over
            self._meter.received(len(data))
            await asyncio.to_thread(incoming.write, offset, data)
            offset += len(data)
            del data
        if not incoming.check.complete:
            # When a link is cut, gRPC ends the stream just before it cancels the call. That is no refusal.
            await asyncio.sleep(0.5)
        incoming.check.finish()
        if (sent := self._clients.broadcast_file(site, broadcast)) is None:
            return False
        self._receiver.release(site)  # checking may rewrite it, so it cannot be continued
        try:
            if start.compact:
                await asyncio.to_thread(expand_upload, incoming.file, sent)
            else:
                await asyncio.to_thread(check_upload, incoming.file)
        except BaseException:
            incoming.file.unlink(missing_ok=True)
            raise
        return True
