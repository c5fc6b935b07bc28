"""What an earlier release stored must open and resume. Never change `fixtures/format-1`; add a folder beside it."""

import json
import sqlite3
from contextlib import closing

from coward_proto.invite import Invite
from coward_server.admin.maintenance import change_settings
from coward_server.storage.folder import Folder
from rig import PATIENCE, free_address
from rig.federation import nudge


def test_a_folder_and_its_invites_of_format_1_resume(federation, coward, stored):
    folder, address = Folder.open(stored / "federation"), free_address()
    expected = json.loads((stored / "verdicts.json").read_text())
    history = folder.ledger.rounds()
    change_settings(folder, [f"listen={address}", f"metrics_address={free_address()}", "rounds=10"])
    rig = federation()
    server = rig.command("serve", folder.root)
    sites = []
    for file in sorted(stored.glob("*.invite")):
        file.write_text(file.read_text().replace(Invite.read(file).address, address))
        sites.append(rig.site(file.stem, nudge(0.001), invite=file))

    assert (server.wait(), [site.result(PATIENCE) for site in sites]) == (0, [[9, 10]] * 4)
    assert "afresh" not in server.output()
    assert folder.ledger.rounds()[:-2] == history
    assert folder.ledger.head().defence_state == "active"
    verdicts = json.loads(coward("verdicts", folder.root, "--json").out)
    assert [{key: now[key] for key in then} for then, now in zip(expected, verdicts, strict=False)] == expected
    assert [verdict["outcome"] for verdict in verdicts if verdict["client"] == "d"][-1] == "quarantined"
    assert coward("export", folder.root, stored / "model.safetensors", "--round", 7).status == 0


def test_a_newer_format_is_refused_by_name(coward, stored):
    with closing(sqlite3.connect(stored / "federation" / "ledger.sqlite")) as ledger:
        ledger.execute("PRAGMA user_version = 99")
    for command in ("status", "serve"):
        ran = coward(command, stored / "federation")
        assert ran.status == 2 and "format version 99; upgrade Coward" in ran.err
