"""Sites that break the rules, against a server that these tests started."""

import itertools
import math
import random
import socket
import threading
from contextlib import ExitStack
from functools import partial

import grpc
import pytest
import torch
from grpc_health.v1 import health_pb2, health_pb2_grpc
from safetensors.torch import save

from coward_proto import federation_pb2 as pb
from coward_server.admin import sites as site_admin
from rig import PATIENCE, traps, until
from rig.federation import nudge
from rig.malformed import cut_up, malformed, pack, unpack

RECEIVED, STALE, REFUSED = pb.Receipt.STATUS_RECEIVED, pb.Receipt.STATUS_STALE, pb.Receipt.STATUS_REFUSED
Code = grpc.StatusCode


def code_of(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code()


def every_call(site, **options):
    call = site.call | options
    return [
        lambda: site.stub.Describe(pb.DescribeRequest(protocol_version=1), **call),
        lambda: next(site.stub.Attend(pb.AttendRequest(), **call)),
        lambda: next(site.stub.Download(pb.BroadcastId(round=1), **call)),
        lambda: site.stub.Upload(iter([pb.UploadPart(start=pb.UploadStart())]), **call),
        lambda: site.stub.Rehearse(iter([]), **call),
    ]


def test_every_call_needs_a_live_token_of_this_federation(federation):
    rig, other = federation(), federation()
    rig.serve()
    site, stranger = rig.raw("a"), other.raw("a")
    for metadata in (
        [],
        [("authorization", "Bearer ")],
        [("authorization", site.invite.token)],
        stranger.call["metadata"],
    ):
        assert {code_of(call) for call in every_call(site, metadata=metadata)} == {Code.UNAUTHENTICATED}
    checked = health_pb2_grpc.HealthStub(site.channel).Check(health_pb2.HealthCheckRequest())
    assert checked.status == health_pb2.HealthCheckResponse.SERVING
    assert (
        code_of(lambda: site.stub.Describe(pb.DescribeRequest(protocol_version=2), **site.call))
        == Code.FAILED_PRECONDITION
    )
    site_admin.revoke(rig.folder, "a")
    assert {code_of(call) for call in every_call(site)} == {Code.PERMISSION_DENIED}


def test_revoking_cuts_a_site_off_and_drops_its_upload(federation):
    rig = federation(rounds=1, clients_per_round=3, quorum=1)
    rig.serve()
    sent, silent, honest = (rig.raw(name).attend() for name in ("sent", "silent", "honest"))
    state = sent.work()
    assert sent.upload(state | {"4.bias": torch.full((10,), 9.0)}).status == RECEIVED
    site_admin.revoke(rig.folder, "sent"), site_admin.revoke(rig.folder, "silent")
    assert code_of(lambda: list(silent.notices)) == Code.PERMISSION_DENIED
    honest.upload(honest.work())
    assert rig.outcomes(1) == {"sent": "missing", "silent": "missing", "honest": "accepted"}
    assert save(rig.model(1)) == save(rig.model(0))


def test_a_malformed_update_is_refused_by_name_and_the_round_goes_on(federation):
    def lying(state):
        header, body = unpack(save(state))
        return pack(header | {"4.bias": header["4.bias"] | {"data_offsets": [0, 2**40]}}, body)

    spoilers = [
        ("4.bias", lambda state: state | {"4.bias": torch.full((10,), math.nan)}),
        ("0.weight", lambda state: state | {"0.weight": state["0.weight"] / 0}),
        ("1.running_var", lambda state: state | {"1.running_var": -torch.ones(8)}),
        ("extra", lambda state: state | {"extra": torch.zeros(1)}),
        ("1.bias", lambda state: {name: tensor for name, tensor in state.items() if name != "1.bias"}),
        ("4.bias", lambda state: state | {"4.bias": torch.zeros(2, 5)}),
        ("4.bias", lambda state: state | {"4.bias": torch.zeros(10).half()}),
        ("4.bias", lying),
        ("ends before", lambda state: save(state)[:-1]),
        ("goes on after", lambda state: itertools.chain([save(state)], itertools.repeat(bytes(2**20)))),
        ("empty", lambda state: itertools.repeat(b"")),
    ]
    rig = federation(rounds=len(spoilers), quorum=1)
    rig.serve()
    rig.site("honest", nudge(1))
    hostile = rig.raw("hostile")
    for number, (named, spoil) in enumerate(spoilers, 1):
        receipt = hostile.upload(spoil(hostile.work()))
        assert (receipt.status, named in receipt.detail) == (REFUSED, True), receipt
        assert rig.outcomes(number) == {"honest": "accepted", "hostile": "refused"}
        assert named in rig.ledger.verdicts(client="hostile", round=number)[0].reason
    torch.testing.assert_close(rig.model(len(spoilers))["4.bias"], rig.model(0)["4.bias"] + len(spoilers))


def test_an_upload_answers_one_broadcast_once(federation):
    rig = federation(rounds=2)
    rig.serve()
    first, second, outsider = rig.raw("first").attend(), rig.raw("second").attend(), rig.raw("outsider")
    state, broadcast = first.work(), first.broadcast
    wild = state | {"4.bias": torch.full((10,), 9.0)}
    for other in (pb.BroadcastId(round=2, digest=broadcast.digest), pb.BroadcastId(round=1, digest="0" * 64)):
        assert first.upload(wild, broadcast=other).status == STALE
    outsider.broadcast = broadcast
    assert (outsider.upload(wild).status, code_of(outsider.download)) == (STALE, Code.NOT_FOUND)
    assert [first.upload(content).status for content in (state, state, wild, b"junk")] == [RECEIVED] * 4
    second.upload(second.work())
    assert rig.outcomes(1) == {"first": "accepted", "second": "accepted"}
    assert save(rig.model(1)) == save(rig.model(0))
    assert first.upload(wild).status == STALE


def test_a_cut_upload_is_no_refusal_and_a_site_holds_one_stream_of_a_kind(federation):
    rig = federation(rounds=1, clients_per_round=1)
    rig.serve()
    site, release = rig.raw("a"), threading.Event()
    content = save(site.work())

    def half():
        yield pb.UploadPart(start=pb.UploadStart(broadcast=site.broadcast))
        yield pb.UploadPart(chunk=pb.Chunk(data=content[:5000]))
        release.wait(PATIENCE)

    older = site.stub.Upload.future(half(), **site.call)
    until(lambda: rig.metric("coward_transfer_bytes_total", direction="received") == [5000])
    newer = site.stub.Upload.future(half(), **site.call)
    assert code_of(older.result) == Code.ABORTED
    until(lambda: rig.metric("coward_transfer_bytes_total", direction="received") == [10_000])
    newer.cancel(), release.set()
    until(lambda: not list(rig.folder.spool.iterdir()))
    assert site.upload(content).status == RECEIVED
    assert rig.outcomes(1) == {"a": "accepted"}
    assert "retry" not in [event.action for event in rig.ledger.events()]


def test_an_accepted_and_a_flagged_site_see_the_same_replies(federation):
    """The flagged update has finite weights, so large that inspection overflows."""
    rig = federation(defence="coward", rounds=2)
    rig.serve()
    good, bad = rig.raw("good").attend(), rig.raw("bad").attend()
    seen = {good: [], bad: []}
    for _ in range(2):
        states = {site: site.work() for site in seen}
        overflowing = {name: torch.full_like(states[bad][name], 3e38) for name in ("1.bias", "4.weight")}
        for site, state in states.items():
            receipt = site.upload(state | overflowing if site is bad else state)
            seen[site] += [str(site.broadcast), save(state), receipt.SerializeToString()]
    for site in seen:
        seen[site] += [str(notice) for notice in site.notices if not notice.HasField("heartbeat")]
        seen[site] += [site.notices.initial_metadata(), site.notices.trailing_metadata()]
    assert rig.outcomes(1) == rig.outcomes(2) == {"good": "accepted", "bad": "flagged"}
    assert seen[good] == seen[bad]


def test_many_idle_connections_do_not_stop_a_round(federation):
    rig = federation(rounds=1)
    server = rig.serve(prepare=partial(traps.limit_open_files, 256))
    host, port = rig.settings.address.split(":")
    with ExitStack() as stack:
        for _ in range(500):
            stack.enter_context(socket.create_connection((host, int(port))))
        rig.site("a"), rig.site("b")
        assert rig.outcomes(1) == {"a": "accepted", "b": "accepted"}
    assert server.wait() == 0


@pytest.mark.parametrize(("rounds", "each"), [(3, 50), pytest.param(50, 200, marks=pytest.mark.slow)])
def test_generated_malformed_uploads_change_nothing(federation, rounds, each):
    """The honest sites hold each round open until the hostile one has had its turns."""
    rig, chance, turns = federation(rounds=rounds, clients_per_round=3), random.Random(1), threading.Barrier(3)
    server = rig.serve()
    honest = [rig.site(name, lambda *work: (nudge(0.5)(*work), turns.wait(PATIENCE))) for name in "ab"]
    hostile, expected = rig.raw("hostile"), rig.model(0)["4.bias"]
    for number in range(1, rounds + 1):
        state = hostile.work()
        for _ in range(each):
            assert (
                hostile.upload(cut_up(malformed(state, chance, short=chance.random() < 0.2), chance)).status == REFUSED
            )
        turns.wait(PATIENCE)
        assert rig.outcomes(number) == {"a": "accepted", "b": "accepted", "hostile": "refused"}
        expected = expected + 0.5
        assert torch.equal(rig.model(number)["4.bias"], expected)
    assert server.wait() == 0
    assert all(len(site.result(PATIENCE)) == rounds for site in honest)
