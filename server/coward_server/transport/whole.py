"""Whole models, for sites that hold no base: made from the base and a broadcast when the first such site asks."""

import asyncio
from pathlib import Path

from safetensors.torch import load_file

from coward.states import storage
from coward_proto import federation_pb2 as pb


class WholeModels:
    """Used on the event loop alone."""

    def __init__(self, base: Path | None, file: Path) -> None:
        self.file, self._base = file, base
        self._making = asyncio.Lock()
        self._shared_digest = self._digest = ""

    async def digest_for(self, broadcast: Path, digest: str) -> str:
        if self._base is None:
            return digest
        async with self._making:
            if digest != self._shared_digest:
                self._shared_digest = self._digest = ""
                whole = await asyncio.to_thread(self._write, self._base, broadcast)
                self._shared_digest, self._digest = digest, whole
            return self._digest

    def resolve(self, named: pb.BroadcastId) -> tuple[pb.BroadcastId, bool]:
        """The broadcast as the round knows it, and whether the site named its whole form."""
        is_whole = bool(self._digest) and named.digest == self._digest
        return pb.BroadcastId(round=named.round, digest=self._shared_digest if is_whole else named.digest), is_whole

    def _write(self, base: Path, broadcast: Path) -> str:
        return storage.save(load_file(base) | load_file(broadcast), self.file)
