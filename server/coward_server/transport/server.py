"""The port that sites dial: a gRPC server on a thread of its own, kept in step with the operator's actions."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from coward.errors import CowardError, InputError
from coward_proto import KEEPALIVE_SECONDS, LINK_OPTIONS, WINDOW_BYTES
from coward_proto.address import Address
from coward_proto.federation_pb2_grpc import add_FederationServicer_to_server
from coward_server.config.settings import Settings
from coward_server.metrics import Meter
from coward_server.rounds.client_manager import ClientManager
from coward_server.storage.folder import Folder
from coward_server.tls.credentials import Credentials
from coward_server.transport.auth import Authenticator
from coward_server.transport.description import Offer
from coward_server.transport.servicer import Servicer

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.25
RENEWAL_CHECK_SECONDS = 3600
STREAMS_PER_CONNECTION = 128
UNREAD_BYTES, NARROWEST_WINDOW = 32 << 20, 64 << 10
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # otherwise a second server would share the port silently
    ("grpc.max_concurrent_streams", STREAMS_PER_CONNECTION),
    *LINK_OPTIONS,
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_SECONDS * 1000 // 4),
    ("grpc.max_connection_idle_ms", 60_000),  # a connection without a call, such as one that has shown no token
]


def _window(sites: int) -> list[tuple[str, int]]:
    """A round's uploads share `UNREAD_BYTES`. Left to itself, gRPC would buffer tens of megabytes for each."""
    window = min(WINDOW_BYTES, max(NARROWEST_WINDOW, UNREAD_BYTES // sites))
    return [("grpc.http2.lookahead_bytes", window)]


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback if it fails to write on a cut link before it learns of the cut. The site calls again."""
    return not (record.exc_info and isinstance(record.exc_info[1], grpc.aio.InternalError))


def bind_error(key: str, address: str, error: OSError) -> InputError:
    return InputError(
        f"cannot listen on {address}: {error.strerror}; free the port, or change {key} in federation.toml"
    )


class GrpcServer:
    def __init__(self, folder: Folder, settings: Settings, offer: Offer, clients: ClientManager, meter: Meter) -> None:
        self._ledger = folder.ledger
        self._settings = settings
        self._clients = clients
        self._credentials = Credentials(folder, settings, meter)
        self._auth = Authenticator(folder.ledger, client_certificates=settings.tls.client_certificates)
        self._servicer = Servicer(offer, self._auth, clients, meter, folder)
        self._stopping = threading.Event()
        self._tokens: set[str] = set()
        self._activity: object = None
        self._next_renewal_check = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        started: Future[None] = Future()
        thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), name="endpoint", daemon=True)
        thread.start()
        try:
            started.result()
            yield
        finally:
            self._stopping.set()
            thread.join()

    async def _serve(self, started: Future[None]) -> None:
        try:
            server = await self._start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        while not self._stopping.is_set():
            # Before the ledger is read, so that a new token is not taken for revoked.
            in_use = self._auth.tokens_in_use()
            try:
                await asyncio.to_thread(self._follow_ledger)
            except (CowardError, OSError) as error:
                log.error("%s", error)
                await asyncio.to_thread(self._stopping.wait, 5)
            else:
                self._auth.cut(in_use - self._tokens)
            await asyncio.sleep(WATCH_SECONDS)
        await server.stop(grace=0.5)
        # The calls that were cut need a moment to end. If the loop's closing cancels them, gRPC logs tracebacks.
        if ending := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(ending, timeout=2)

    async def _start(self) -> grpc.aio.Server:
        logging.getLogger("grpc._cython.cygrpc").addFilter(_is_worth_logging)
        server = grpc.aio.server(options=_OPTIONS + _window(self._settings.clients_per_round))
        add_FederationServicer_to_server(self._servicer, server)
        checks = health.aio.HealthServicer()
        await checks.set("coward.v1.Federation", health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        self._try_port()
        server.add_secure_port(self._settings.bind, self._credentials.for_grpc())
        await server.start()
        return server

    def _try_port(self) -> None:
        """gRPC's own error does not say why it cannot bind."""
        address = Address.parse(self._settings.bind)
        try:
            family, _, _, _, place = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)[0]
            socket.create_server(place, family=family).close()
        except OSError as error:
            if self._settings.listen is None and not isinstance(error, PermissionError) and "in use" not in str(error):
                hint = f'if that is not an address of this machine, set listen = "0.0.0.0:{address.port}"'
                raise InputError(f"cannot listen on {address}: {error.strerror}; {hint}") from error
            raise bind_error("listen" if self._settings.listen else "address", str(address), error) from error

    def _follow_ledger(self) -> None:
        """Takes in what operator commands have changed, and leaves what `coward status` shows."""
        tokens = self._ledger.live_tokens()
        self._clients.keep_only(self._ledger.admitted())  # a site may have come and gone since the last look
        if tokens != self._tokens or time.monotonic() > self._next_renewal_check:
            self._credentials.renew_if_due()  # a new invite may name a new host
            self._tokens, self._next_renewal_check = tokens, time.monotonic() + RENEWAL_CHECK_SECONDS
        self._credentials.reload()
        clients = self._clients
        activity = {"doing": clients.doing, "connected": sorted(clients.connected()), **clients.trouble}
        if activity != self._activity:
            self._ledger.set_fact("activity", activity)
            self._activity = activity
