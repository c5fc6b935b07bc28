"""`coward trust`, beside a real server."""

import json
import threading

import pytest
import torch

from rig import PATIENCE
from rig.federation import nudge, poison


def site_status(coward, rig, name):
    found = json.loads(coward("status", rig.root, "--json").out)
    return found | next(site for site in found["sites"] if site["name"] == name)


def test_a_trusted_site_is_taken_back_and_only_an_absurd_update_of_it_is_left_out(federation, coward):
    rig, trusted = federation(defence="coward", rounds=7, clients_per_round=4, quarantine__flags=5), threading.Event()

    def odd(model, round):
        assert round.number != 5 or trusted.wait(PATIENCE)
        (poison if round.number > 2 else nudge(0.001))(model, round)
        if round.number == 7:
            model[4].bias.data = torch.full((10,), 1e30)

    for name in "abcx":
        rig.site(name, odd if name == "x" else nudge(0.001))
    rig.serve("--stay")
    rig.wait_for_round(4)
    assert site_status(coward, rig, "x")["withdrawn"]
    assert "now trusted" in coward("trust", rig.root, "x", "--reason", "it sees referrals alone").out
    trusted.set()
    rig.wait_for_round(8)

    verdicts = [(item.flagged, item.aggregated, item.withdrawn) for item in rig.ledger.verdicts(client="x")[4:]]
    assert verdicts == [(True, True, False)] * 2 + [(True, False, False), (True, True, False)]
    found = site_status(coward, rig, "x")
    assert [found[key] for key in ("trusted", "withdrawn", "quarantined", "advice")] == [True, False, False, None]
    assert "not enforced for x" in found["protection"] and "trusted" in coward("status", rig.root).out
    assert [rig.metric("coward_client_trusted", client=name) for name in "ax"] == [[0], [1]]
    assert ("trust", "x", "it sees referrals alone") in [(i.action, i.site, i.detail) for i in rig.ledger.events()]
    assert coward("report", rig.root).status == 0 and "The operator trusts x" in (rig.root / "report.html").read_text()


@pytest.mark.parametrize("command", ["quarantine", "withdraw", "revoke"])
def test_trust_ends_a_quarantine_and_other_commands_end_it(federation, coward, command):
    rig = federation()
    rig.invite("a")
    coward("quarantine", rig.root, "a")
    coward("trust", rig.root, "a", "--reason", "asked")
    assert "already trusted" in coward("trust", rig.root, "a", "--reason", "asked").out
    assert "not in quarantine" in coward("release", rig.root, "a").out and rig.ledger.trusted() == {"a"}
    assert coward(command, rig.root, "a").status == 0 and not rig.ledger.trusted()


def test_trust_needs_a_reason_and_a_site_that_has_access(federation, coward):
    rig = federation()
    rig.invite("a")
    assert "--reason" in coward("trust", rig.root, "a").err
    assert coward("trust", rig.root, "a", "--reason", " ").status
    assert coward("trust", rig.root, "b", "--reason", "asked").status == 2
    coward("revoke", rig.root, "a")
    assert "invite it again" in coward("trust", rig.root, "a", "--reason", "asked").err and not rig.ledger.trusted()
