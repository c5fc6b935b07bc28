import json

from coward.defence import Doubt
from coward_server.storage.doubts import record_doubts
from coward_server.storage.folder import Folder


def test_the_status_names_the_round_to_go_back_to_until_that_is_done(coward, stored):
    folder = stored / "federation"
    record_doubts(Folder.open(folder).ledger, [Doubt(0, "b"), Doubt(1, "a")])
    assert json.loads(coward("status", folder, "--json").out)["advice"] == {"roll_back_to": 6, "sites": ["a", "b"]}
    assert "roll back to round 6" in " ".join(coward("status", folder).out.split())
    assert [event["detail"] for event in json.loads(coward("events", folder, "--json").out)][-1] == (
        "its update in round 7 now looks poisoned"
    )
    Folder.open(folder).ledger.roll_back(6, "")
    assert json.loads(coward("status", folder, "--json").out)["advice"] is None
