"""Long runs, large models, and input past a limit."""

import itertools
import resource
from pathlib import Path

import grpc
import pytest
from safetensors import safe_open
from safetensors.torch import save

from coward_proto import federation_pb2 as pb
from coward_proto.tensors import MAX_HEADER_BYTES
from coward_server.storage.checkpoints import Checkpoints
from rig import tasks, until
from rig.malformed import pack, unpack


@pytest.mark.slow
def test_memory_and_open_files_stay_flat_over_500_rounds_and_1000_reconnects(federation):
    rig = federation(defence="coward", rounds=501, keep_checkpoints=3)
    rig.serve()
    levels = {}
    for number in range(1, 501):
        sites = [rig.raw(name).attend() for name in "ab"]  # each on a new connection
        for site in sites:
            site.upload(site.work())
        for site in sites:
            site.close()
        rig.wait_for_round(number)
        if number in (50, 500):
            until(lambda: rig.metric("coward_clients_connected") == [0])
            names = ("process_resident_memory_bytes", "process_open_fds")
            levels[number] = [min(rig.metric(name)[0] for _ in range(10)) for name in names]
    print(f"\nresident bytes and open files by round: {levels}")
    assert levels[500] == pytest.approx(levels[50], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["large", "huge"])
def test_a_545_mb_model_and_a_tensor_above_2_gib_cross_the_wire(federation, task):
    def train(model, round):
        model.ballast[-1] = 7

    rig = federation(f"rig.tasks:{task}", rounds=1, clients_per_round=1)
    site = rig.site("a", train, model=getattr(tasks, task).model(), retry_seconds=600)
    assert (rig.serve().wait(900), site.result(60)) == (0, [1])
    with safe_open(Checkpoints(rig.folder).model_file(1), "pt") as opened:
        assert opened.get_tensor("ballast")[-2:].tolist() == [0, 7]


def test_past_a_limit_refusal_needs_little_work_and_no_more_memory(federation):
    """The server runs under a cap on its memory. Its processor time is what is measured, as load cannot stretch it."""
    rig = federation(rounds=1, quorum=1)
    server = rig.serve()
    site, holder = rig.raw("a").attend(), rig.raw("b").attend()
    content = save(site.work())
    header, body = unpack(content)
    site.upload(pack(header, body + b"x"))
    in_use = int(Path(f"/proc/{server.pid}/status").read_text().split("VmData:")[1].split()[0]) * 1024
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (in_use + 128 * 2**20,) * 2)

    filler = itertools.repeat(bytes(2**20))
    tensors = {str(number): {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]} for number in range(60_000)}
    for upload in (
        itertools.chain([(MAX_HEADER_BYTES + 1).to_bytes(8, "little")], filler),
        itertools.chain([(2**63).to_bytes(8, "little")], filler),
        pack(header | tensors, body),
        itertools.chain([pack(header | {"4.bias": header["4.bias"] | {"shape": [2**40]}}, b"")], filler),
        itertools.chain([content], filler),
        [bytes(64 * 2**20)],
    ):
        (before,) = rig.metric("process_cpu_seconds_total")
        try:
            assert site.upload(upload).status == pb.Receipt.STATUS_REFUSED
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert rig.metric("process_cpu_seconds_total")[0] - before < 1
    holder.upload(holder.work())
    assert rig.outcomes(1) == {"a": "refused", "b": "accepted"}
