"""Many sites in one process, each on its own connection: `python -m benchmarks.crowd FOLDER_OF_INVITES`.

They do not train. A round's sites share a few updates, each of them the broadcast plus noise.
"""

import asyncio
import resource
import sys
import time
from pathlib import Path

import grpc
import numpy as np
from safetensors.numpy import load, save

from coward_proto import federation_pb2 as pb
from coward_proto.federation_pb2_grpc import FederationStub
from coward_proto.invite import Invite
from coward_proto.tensors import CHUNK_BYTES

UPDATES = 10


def _noisy(broadcast: bytes) -> list[bytes]:
    chance, state = np.random.default_rng(0), load(broadcast)
    matrices = {name: array for name, array in state.items() if array.ndim > 1}
    return [
        save(
            state | {name: array + 1e-4 * chance.standard_normal(array.shape, "f") for name, array in matrices.items()}
        )
        for _ in range(UPDATES)
    ]


class Crowd:
    def __init__(self) -> None:
        self._updates: dict[int, asyncio.Future[list[bytes]]] = {}

    async def attend(self, number: int, invite: Invite) -> None:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
        trust, token = grpc.ssl_channel_credentials(invite.ca.encode()), [("authorization", f"Bearer {invite.token}")]
        await asyncio.sleep(number / 200)
        async with grpc.aio.secure_channel(invite.address, trust, options) as channel:
            stub = FederationStub(channel)
            async for notice in stub.Attend(pb.AttendRequest(), metadata=token, wait_for_ready=True):
                if notice.HasField("assignment"):
                    await self._answer(number, stub, token, notice.assignment.broadcast)

    async def _answer(
        self, number: int, stub: FederationStub, token: list[tuple[str, str]], broadcast: pb.BroadcastId
    ) -> None:
        if first := broadcast.round not in self._updates:
            print("round starts", time.time(), flush=True)
            self._updates = {broadcast.round: asyncio.Future()}
        updates = self._updates[broadcast.round]
        chunks = [chunk.data async for chunk in stub.Download(broadcast, metadata=token) if first]
        if first:
            updates.set_result(_noisy(b"".join(chunks)))
        update = (await updates)[number % UPDATES]
        call = stub.Upload(metadata=token)
        await call.write(pb.UploadPart(start=pb.UploadStart(broadcast=broadcast)))
        for start in range(0, len(update), CHUNK_BYTES):
            await call.write(pb.UploadPart(chunk=pb.Chunk(data=update[start : start + CHUNK_BYTES])))
        await call.done_writing()
        assert (await call).status == pb.Receipt.STATUS_RECEIVED


async def _main(folder: Path) -> None:
    crowd, files = Crowd(), sorted(folder.iterdir())
    await asyncio.gather(*(crowd.attend(number, Invite.read(file)) for number, file in enumerate(files)))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    asyncio.run(_main(Path(sys.argv[1])))
