"""`coward join --check`: tries each step between a site and its server, and trains nothing."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from coward.errors import CowardError
from coward_client.federation import read_invite
from coward_client.link import Link
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import CHUNK_BYTES


def check_path(invite_file: str | Path, *, retry_seconds: float = 0) -> Iterator[str]:
    """Yields a line for each step that works, and raises `CowardError` at the first that does not.

    The site does not count as connected, so no round waits for it, and a running `join` is not disturbed.
    """
    invite = read_invite(invite_file)
    with closing(Link(invite, retry_seconds)) as link:
        description = link.describe()
        yield f"Reached {invite.address} over TLS, and its certificate is trusted."
        model = f" with {description.model}" if description.model else ""
        yield f"Admitted as {description.site}, to train {description.task}{model}."

        size, start = description.model_bytes, time.monotonic()

        def filler() -> Iterator[pb.Chunk]:
            for offset in range(0, size, CHUNK_BYTES):
                yield pb.Chunk(data=os.urandom(min(CHUNK_BYTES, size - offset)))

        arrived = link.retry(lambda: link.stub.Rehearse(filler(), metadata=link.metadata)).received_bytes
        if arrived != size:
            raise CowardError(f"only {arrived} of {size} bytes reached the server; a proxy on the way limits uploads")
        yield f"Sent {size / 1e6:.1f} MB, the size of an update, in {time.monotonic() - start:.2f} s."
        if description.finished:
            yield "The federation has finished its last round."
