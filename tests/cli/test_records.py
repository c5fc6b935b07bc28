"""What the operator's commands show of a running federation."""

import csv
import io
import json

from safetensors import safe_open
from safetensors.torch import load_file

from coward_proto.invite import Invite
from coward_server.storage.checkpoints import Checkpoints
from rig import tasks, until
from rig.federation import nudge

NAMES = ["=cmd|' /C calc'!A0", 'a"},b{\\', "[bold red]x[/] :smile:", "../../é <b>%s"]


def finished(federation, names, **settings):
    rig = federation(defence="coward", clients_per_round=len(names), **settings)
    for name in names:
        rig.site(name, nudge(0.001))
    rig.serve("--stay")
    rig.wait_for_round(2)
    return rig


def test_names_stay_text(federation, coward):
    rig = finished(federation, NAMES)
    for command in ("status", "verdicts", "events"):
        assert all(name in coward(command, rig.root).out for name in NAMES)
    rows = list(csv.DictReader(io.StringIO(coward("verdicts", rig.root, "--csv", "--round", 1).out)))
    assert {row["client"] for row in rows} == {"'" + NAMES[0], *NAMES[1:]}
    for name in NAMES:
        assert rig.metric("coward_client_flagged", client=name) == [0]
        assert [item["client"] for item in json.loads(coward("verdicts", rig.root, "--json", "--site", name).out)] == [
            name
        ] * 2
    assert not [file for file in rig.home.parent.rglob("*") if "é" in file.name]
    assert coward("invite", rig.root, "two\nlines", "--out", "-").status == 2
    coward("revoke", rig.root, NAMES[0], "--reason", "gone\x1b[2J\nround 9: forged")
    assert r"gone\x1b[2J\nround 9" in coward("events", rig.root).out


def test_secrets_are_private_and_appear_nowhere_else(federation, coward):
    rig = finished(federation, "ab", tls__client_certificates=True)
    private = [rig.folder.key_file, *rig.folder.tls.glob("*.key"), rig.invite("a"), rig.ledger.file]
    assert {file.stat().st_mode & 0o777 for file in private} == {0o600}

    invite, key = Invite.read(rig.invite("a")), rig.folder.key()
    pems = [invite.client_key, *(file.read_text() for file in rig.folder.tls.glob("*.key"))]
    secrets = [key, key.hex().encode(), invite.token.encode(), *(pem.splitlines()[1].encode() for pem in pems)]
    coward("export", rig.root, rig.home / "model.safetensors")
    texts = [str(coward(command, rig.root, "--json")) for command in ("status", "verdicts", "events")]
    texts += [str(coward("join", rig.invite("a"), "--check")), rig.scrape(), rig.server.output()]
    files = [rig.home / "model.safetensors", rig.ledger.file, *rig.folder.checkpoints.iterdir()]
    for content in [*(text.encode() for text in texts), *(file.read_bytes() for file in files)]:
        assert not any(secret in content for secret in secrets)


def test_status_verdicts_and_export(federation, coward):
    rig = finished(federation, "ab")
    status = json.loads(coward("status", rig.root, "--json").out)
    assert (status["round"], status["finished"], status["serving"]) == (2, True, True)
    verdict = json.loads(coward("verdicts", rig.root, "--json").out)[0]
    assert (verdict["round"], verdict["client"], verdict["outcome"]) == (1, "a", "accepted")
    assert "collision" in verdict["scores"] and "calibrating" in verdict["reason"]

    file = rig.home / "model.safetensors"
    coward("export", rig.root, file, "--round", 1, "--raw")
    assert file.read_bytes() == Checkpoints(rig.folder).model_file(1).read_bytes()
    coward("export", rig.root, file)
    tasks.small().load_state_dict(load_file(file))
    with safe_open(file, "pt") as opened:
        assert (opened.metadata()["round"], json.loads(opened.metadata()["input_shape"])) == ("2", [1, 8, 8])


def test_every_action_goes_in_the_ledger(federation, coward):
    rig = federation()
    rig.invite("a")
    for command in ("quarantine", "release", "revoke"):
        assert coward(command, rig.root, "a", "--reason", f"to {command}").status == 0
    coward("set", rig.root, "deadline_seconds=5"), coward("renew", rig.root)
    actions = [event["action"] for event in json.loads(coward("events", rig.root, "--json").out)]
    assert actions == ["init", "invite", "quarantine", "release", "revoke", "settings", "renew"]


def test_sites_past_the_cap_share_one_series(federation, coward):
    rig = finished(federation, "abc", max_site_series=2)
    assert (len(rig.metric("coward_client_flagged")), rig.metric("coward_clients_unreported")) == (2, [1])
    assert rig.metric("coward_updates_total", outcome="accepted") == [2, 2, 2]
    coward("revoke", rig.root, "a")
    until(lambda: 'client="a"' not in rig.scrape())
    assert rig.metric("coward_client_flagged", client="c") == [0]
