"""Uploads on their way in. One that is cut stays for its round, so that its site can go on from there."""

import tempfile
import threading
from pathlib import Path

from coward_proto import federation_pb2 as pb
from coward_proto.tensors import Layout, MalformedStream, StreamCheck


class Incoming:
    """A site's name is never part of its path."""

    def __init__(self, start: pb.UploadStart, layout: Layout, spool: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=spool, suffix=".upload", delete=False) as made:
            self.file = Path(made.name)
        self.key, self.received = _key(start), 0
        self.check = StreamCheck(layout, hashed=False)
        self._lock = threading.Lock()

    def write(self, offset: int, data: bytes) -> None:
        """A stream that was replaced may still be writing, so bytes that are here already are passed over."""
        if not data:
            raise MalformedStream("a chunk is empty")
        with self._lock:
            if fresh := data[self.received - offset :]:
                self.check.feed(fresh)
                with self.file.open("r+b") as sink:
                    sink.seek(self.received)
                    sink.write(fresh)
                self.received += len(fresh)


class Receiver:
    """Holds at most one unfinished upload of each site. Used on the event loop alone."""

    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._unfinished: dict[str, Incoming] = {}

    def find(self, site: str, start: pb.UploadStart) -> Incoming | None:
        found = self._unfinished.get(site)
        return found if start.id and found and found.key == _key(start) and found.file.exists() else None

    def begin(self, site: str, start: pb.UploadStart, layout: Layout) -> Incoming:
        self.drop(site)
        self._unfinished[site] = Incoming(start, layout, self._spool)
        return self._unfinished[site]

    def release(self, site: str) -> None:
        """Its file is now the round's."""
        self._unfinished.pop(site, None)

    def drop(self, site: str, only: Incoming | None = None) -> None:
        """With `only`, nothing if a newer upload has taken its place."""
        if (found := self._unfinished.get(site)) and only in (None, found):
            self._unfinished.pop(site).file.unlink(missing_ok=True)


def _key(start: pb.UploadStart) -> tuple[object, ...]:
    return start.id[:256], start.broadcast.round, start.broadcast.digest, start.compact
