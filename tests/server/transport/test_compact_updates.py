"""`update_bits = 16`, over real connections."""

import pytest
import torch

from coward.states.delta import compact
from coward_proto import federation_pb2 as pb
from rig import PATIENCE, tasks
from rig.federation import nudge


def test_sites_upload_half_and_a_tiny_step_survives(federation):
    rig = federation(update_bits=16, rounds=1)
    sites = [rig.site("a", nudge(1e-5)), rig.site("b", nudge(3e-5))]
    rig.serve("--stay")
    assert [site.result(PATIENCE) for site in sites] == [[1], [1]]
    moved = rig.model(1)["4.weight"] - rig.model(0)["4.weight"]
    torch.testing.assert_close(moved, torch.full_like(moved, 2e-5), rtol=0.01, atol=0)
    (sent,), (received,) = (rig.metric("coward_transfer_bytes_total", direction=way) for way in ("sent", "received"))
    assert received / sent == pytest.approx(0.5, abs=0.05)


def test_other_number_formats_travel_as_they_are(federation):
    rig = federation("rig.tasks:awkward", update_bits=16, rounds=1)
    for name in "ab":
        rig.site(name, nudge(0), model=tasks.Awkward())
    assert rig.serve().wait() == 0
    torch.testing.assert_close(rig.model(1), rig.model(0), rtol=0, atol=0)


def test_a_full_upload_still_counts_and_a_compact_one_is_checked(federation):
    rig = federation(update_bits=16, rounds=1, clients_per_round=4)
    rig.serve()
    full, small, mislabelled, infinite = sites = [rig.raw(name).attend() for name in "abcd"]
    state, *_ = [site.work() for site in sites]
    update = compact(state, state)
    assert "dtype" in mislabelled.upload(state, compact=True).detail
    assert "infinity" in infinite.upload(update | {"4.weight": update["4.weight"] + torch.inf}, compact=True).detail
    assert full.upload(state).status == small.upload(update, compact=True).status == pb.Receipt.STATUS_RECEIVED
    assert rig.outcomes(1) == {"a": "accepted", "b": "accepted", "c": "refused", "d": "refused"}
