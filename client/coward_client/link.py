"""The channel to the server, and the one rule for trying a call again."""

import logging
import random
import re
import reprlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import grpc

from coward.errors import CowardError, InputError
from coward_client.diagnosis import diagnose
from coward_client.route import proxy_for, trusted_roots
from coward_proto import FIRST_STUDY, LINK_OPTIONS, PROTOCOL_VERSION, STUDY_KEY, WINDOW_BYTES
from coward_proto import federation_pb2 as pb
from coward_proto.address import Address
from coward_proto.federation_pb2_grpc import FederationStub
from coward_proto.invite import Invite

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Code = grpc.StatusCode

RETRY_SECONDS = 600.0
LONGEST_PAUSE_SECONDS = 2.0
DESCRIBE_SECONDS = 30
_HEALTH = "/grpc.health.v1.Health/Check"
_PASSING = {Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.INTERNAL, Code.UNKNOWN, Code.OUT_OF_RANGE}

_brief = reprlib.Repr()
_brief.maxstring = 300


class Ended(Exception):
    """The federation is over, or the site has left it, so the call is no longer needed."""


class AnotherStudy(CowardError):
    """The server at the invite's address now runs another study on the same sites."""


class Link:
    def __init__(self, invite: Invite, retry_seconds: float) -> None:
        self.invite = invite
        self.metadata: tuple[tuple[str, str], ...] = (("authorization", f"Bearer {invite.token}"),)
        self.ended = threading.Event()
        self.retry_seconds = retry_seconds
        self._met = self.closed = False
        self.study = FIRST_STUDY
        self._channel = _open_channel(invite)
        self.stub: Any = FederationStub(self._channel)

    def describe(self, *, will_collect: bool = False, declines: bool = False) -> pb.Description:
        """From the first call on, the link is to that study alone."""
        request = pb.DescribeRequest(
            protocol_version=PROTOCOL_VERSION, will_collect=will_collect, holds_base=True, declines=declines
        )
        description: pb.Description = self.retry(lambda: self.stub.Describe(request, DESCRIBE_SECONDS, self.metadata))
        if not self._met:
            if not re.fullmatch("[0-9a-z]{0,32}", description.study):
                raise CowardError("the server names its study by something that is not letters and digits")
            self.study = description.study or FIRST_STUDY
            self._met, self.metadata = True, (*self.metadata, (STUDY_KEY, self.study))
        return description

    def retry(self, call: Callable[[], Result], progress: Callable[[], int] = int) -> Result:
        """Repeats `call` while the server is out of reach, for at most `retry_seconds` since `progress` last rose."""
        first_failure, pause, told, reached = None, 0.1, "", progress()
        while not self.ended.is_set():
            try:
                return call()
            except grpc.RpcError as error:
                failure = error
            except ValueError:  # what gRPC raises for a call on a closed channel
                if not self.ended.is_set():
                    raise
            if self.ended.wait(pause * random.uniform(0.5, 1)):
                break
            if failure.code() not in _PASSING:
                raise self.explain(failure) from None
            if progress() > reached:
                first_failure, reached = None, progress()
            first_failure, pause = first_failure or time.monotonic(), min(2 * pause, LONGEST_PAUSE_SECONDS)
            found = diagnose(self.invite)
            problem = found.error if found else self.explain(failure)
            # Once a federation has begun, the operator may be in the middle of mending a certificate.
            if (found and found.lasting and not self._met) or not self.retry_seconds:
                raise problem from None
            if time.monotonic() - first_failure >= self.retry_seconds:
                raise CowardError(f"gave up after {self.retry_seconds:g} s: {problem}") from None
            if told != str(problem) and (found or pause == LONGEST_PAUSE_SECONDS):
                told = str(problem)
                log.warning("%s; trying again for up to %g s", problem, self.retry_seconds)
            if not found:
                self._await_connection()
        raise Ended

    def _await_connection(self) -> None:
        """grpcio 1.70 finishes a new connection only while a call waits for it, and ours fail at once."""
        with suppress(grpc.RpcError, ValueError):
            check: Any = self._channel.unary_unary(_HEALTH)
            check(b"", timeout=LONGEST_PAUSE_SECONDS, wait_for_ready=True)

    def explain(self, failure: grpc.RpcError) -> CowardError:
        server, name, details = self.invite.address, self.invite.name, _brief.repr(failure.details())
        if "http2 header with status: 413" in details:
            return CowardError(
                f"a proxy before {server} refuses uploads this large; in nginx, set client_max_body_size 0"
            )
        return {
            Code.PERMISSION_DENIED: InputError(
                f"the invite of {name} has been revoked; ask the operator for a new one"
            ),
            Code.UNAUTHENTICATED: InputError(f"the server at {server} does not accept this invite: {details}"),
            Code.ABORTED: CowardError(f"another process has joined as {name}; each site needs an invite of its own"),
            Code.NOT_FOUND: CowardError(f"the server at {server} has changed its model's base; join again"),
            Code.ALREADY_EXISTS: AnotherStudy(
                f"the server at {server} now runs another study; join again to take part"
            ),
            Code.UNIMPLEMENTED: InputError(f"{server} answers, but not as a Coward server"),
        }.get(failure.code(), CowardError(f"a call to the server at {server} failed: {details}"))

    def close(self) -> None:
        self.closed = True
        self.ended.set()
        self._channel.close()


def _open_channel(invite: Invite) -> grpc.Channel:
    proxy = proxy_for(Address.parse(invite.address))
    options = [
        ("grpc.http_proxy", f"http://{proxy.netloc}{'' if proxy.port else ':80'}")
        if proxy
        else ("grpc.enable_http_proxy", 0),
        *LINK_OPTIONS,
        ("grpc.http2.lookahead_bytes", WINDOW_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", int(LONGEST_PAUSE_SECONDS * 1000)),
        ("grpc.dns_min_time_between_resolutions_ms", 1000),  # a restarted container may have a new address
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),  # gRPC's own retries would keep a copy of each upload in memory
    ]
    pems = (
        pem.encode() + b"\n" if pem else None
        for pem in (trusted_roots(invite), invite.client_key, invite.client_certificate)
    )
    return grpc.secure_channel(f"dns:///{invite.address}", grpc.ssl_channel_credentials(*pems), options)
