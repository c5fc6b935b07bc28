"""A transfer that is cut goes on from where it was, in both directions."""

import logging
from functools import partial

import grpc
import pytest
from grpc._cython.cygrpc import ExecuteBatchError
from safetensors.torch import save

from coward_proto import WINDOW_BYTES
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import CHUNK_BYTES
from coward_server.transport.server import _is_worth_logging
from rig import PATIENCE, free_address, tasks
from rig.cutter import Cutter

SIZE = 40_000_000


def test_downloads_uploads_and_the_final_model_are_cut_and_go_on(federation):
    rig = federation("rig.tasks:forty", clients_per_round=1, rounds=1, listen=free_address())
    server = rig.serve()
    relay = Cutter(rig.settings.address, rig.settings.listen, down=[20e6, 35e6, 70e6], up=[20e6, 35e6])
    rig.callback(relay.close)
    site = rig.site("a", model=tasks.forty.model(), save=rig.home / "final.safetensors")
    assert (site.result(PATIENCE), server.wait(), rig.outcomes(1)) == ([1], 0, {"a": "accepted"})
    assert not any(relay.cuts.values()) and (rig.home / "final.safetensors").exists()
    # A cut loses at most what flow control lets be on its way. Starting again would lose 15 MB or more.
    lost = 2 * WINDOW_BYTES + 3 * CHUNK_BYTES
    assert relay.carried["up"] < SIZE + 2 * lost and relay.carried["down"] < 2 * SIZE + 3 * lost


def test_a_write_on_a_cut_link_is_not_logged_and_a_real_fault_is():
    record = partial(logging.LogRecord, "grpc._cython.cygrpc", logging.ERROR, "", 0, "raised by Download", ())
    assert not _is_worth_logging(record((ExecuteBatchError, ExecuteBatchError(), None)))
    assert _is_worth_logging(record((KeyError, KeyError(), None))) and _is_worth_logging(record(None))


def test_an_upload_cannot_go_on_from_more_than_the_server_holds(federation):
    rig = federation(clients_per_round=1, rounds=1)
    rig.serve()
    site = rig.raw("a")
    content = save(site.work())
    start = partial(pb.UploadStart, broadcast=site.broadcast, id="one")
    assert site.stub.Progress(start(), **site.call).received_bytes == 0
    with pytest.raises(grpc.RpcError) as failure:
        site.stub.Upload(
            iter([pb.UploadPart(start=start(offset=9)), pb.UploadPart(chunk=pb.Chunk(data=content[9:]))]), **site.call
        )
    assert failure.value.code() == grpc.StatusCode.OUT_OF_RANGE and not list(rig.folder.spool.iterdir())
