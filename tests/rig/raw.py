"""A site that speaks bare gRPC, and so can break any rule."""

import grpc
from safetensors.torch import load, save

from coward_proto import federation_pb2 as pb
from coward_proto.federation_pb2_grpc import FederationStub
from coward_proto.invite import Invite
from rig import PATIENCE


class RawSite:
    def __init__(self, invite_file):
        self.invite = Invite.read(invite_file)
        credentials = grpc.ssl_channel_credentials(self.invite.ca.encode())
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 300)]
        self.channel = grpc.secure_channel(self.invite.address, credentials, options)
        self.stub = FederationStub(self.channel)
        self.call = {
            "metadata": [("authorization", f"Bearer {self.invite.token}")],
            "timeout": PATIENCE,
            "wait_for_ready": True,
        }
        self.notices = None
        self.broadcast = None

    def attend(self):
        self.notices = self.stub.Attend(pb.AttendRequest(), **self.call | {"timeout": None})
        return self

    def assignment(self):
        if self.notices is None:
            self.attend()
        assignment = next(notice for notice in self.notices if notice.HasField("assignment")).assignment
        self.broadcast = assignment.broadcast
        return assignment

    def download(self):
        return load(b"".join(chunk.data for chunk in self.stub.Download(self.broadcast, **self.call)))

    def work(self):
        """The next assignment's model."""
        self.assignment()
        return {name: tensor.clone() for name, tensor in self.download().items()}

    def upload(self, content, *, broadcast=None, examples=None, compact=False):
        """`content` is a state, a file's bytes, or its pieces."""
        content = save(content) if isinstance(content, dict) else content
        pieces = (
            (content[at : at + 2**20] for at in range(0, len(content), 2**20))
            if isinstance(content, bytes)
            else content
        )

        def parts():
            yield pb.UploadPart(
                start=pb.UploadStart(broadcast=broadcast or self.broadcast, num_examples=examples, compact=compact)
            )
            yield from (pb.UploadPart(chunk=pb.Chunk(data=piece)) for piece in pieces)

        return self.stub.Upload(parts(), **self.call)

    def close(self):
        self.channel.close()
