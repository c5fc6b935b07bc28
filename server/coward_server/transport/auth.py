"""Who may call: naming a caller by its token, and ending the streams that it may no longer hold."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import grpc

from coward_proto import STUDY_KEY
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.sites import token_digest

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Ending = tuple[grpc.StatusCode, str]

UNKNOWN = (grpc.StatusCode.UNAUTHENTICATED, "this federation does not know the token")
REVOKED = (grpc.StatusCode.PERMISSION_DENIED, "the token has been revoked")
OTHER_CERTIFICATE = (grpc.StatusCode.UNAUTHENTICATED, "the client certificate belongs to another invite")
OTHER_STUDY = (grpc.StatusCode.ALREADY_EXISTS, "another study is being served at this address")
REPLACED = (grpc.StatusCode.ABORTED, "a newer stream of this site has taken this one's place")


@dataclass
class _Stream:
    token: str
    scope: asyncio.Timeout
    ending: Ending | None = None

    def end(self, ending: Ending) -> None:
        if self.ending is None:
            self.ending = ending
            self.scope.reschedule(0)


class Authenticator:
    """Used on the event loop alone."""

    def __init__(self, ledger: Ledger, *, client_certificates: bool) -> None:
        self._ledger, self._study = ledger, ledger.study()
        self._client_certificates = client_certificates
        self._streams: dict[tuple[str, str], _Stream] = {}

    async def identify(self, context: Context) -> tuple[str, str]:
        """The caller's name and its token's digest. Aborts the call of anyone else."""
        headers = {key: str(value) for key, value in reversed(tuple(context.invocation_metadata() or ()))}
        scheme, _, token = headers.get("authorization", "").partition(" ")
        digest = token_digest(token.strip())
        owner = await asyncio.to_thread(self._ledger.owner, digest) if scheme.lower() == "bearer" else None
        if owner is None:
            await context.abort(*UNKNOWN)
        site, live = owner
        if not live:
            await context.abort(*REVOKED)
        if self._client_certificates and digest.encode() not in context.auth_context().get("x509_common_name", ()):
            await context.abort(*OTHER_CERTIFICATE)
        if headers.get(STUDY_KEY, self._study) != self._study:
            await context.abort(*OTHER_STUDY)
        return site, digest

    @asynccontextmanager
    async def stream(self, kind: str, context: Context) -> AsyncIterator[str]:
        """Yields the caller's name. A site holds one stream of each kind, which bounds what it can cost the server."""
        site, digest = await self.identify(context)
        key, mine = (site, kind), _Stream(digest, asyncio.timeout(None))
        try:
            async with mine.scope:
                if older := self._streams.get(key):
                    older.end(REPLACED)
                self._streams[key] = mine
                yield site
        except TimeoutError:
            if mine.ending is None:
                raise
            await context.abort(*mine.ending)
        finally:
            if self._streams.get(key) is mine:
                del self._streams[key]

    def tokens_in_use(self) -> set[str]:
        return {stream.token for stream in self._streams.values()}

    def cut(self, revoked: set[str]) -> None:
        for stream in self._streams.values():
            if stream.token in revoked:
                stream.end(REVOKED)
