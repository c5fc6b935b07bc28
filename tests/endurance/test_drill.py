"""`make drill`: a seeded federation goes through random kills of its server and its sites."""

import os
import random
import time

import pytest
from safetensors.torch import load_file

from coward_server.admin.assurance import needed_rounds
from coward_server.admin.maintenance import change_settings
from coward_server.admin.sites import release
from coward_server.storage.checkpoints import Checkpoints
from rig import until


@pytest.mark.parametrize("kills", [8, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.drill])])
def test_no_committed_round_is_lost_repeated_or_altered(federation, kills):
    """Meanwhile the server prunes, a site is withdrawn again and again, and exports and reports are killed too."""
    chance = random.Random(int(os.environ.get("DRILL_SEED", 0)))
    rig = federation(defence="coward", rounds=100_000, clients_per_round=3, keep_checkpoints=2)
    start = {"server": rig.serve} | {name: lambda name=name: rig.join(name, "--seed", ord(name)) for name in "abc"}
    processes, checkpoints = {name: begin() for name, begin in start.items()}, Checkpoints(rig.folder)
    model, page = rig.home / "model.safetensors", rig.home / "report.html"
    readers = [("export", rig.root, model, "--unhealed"), ("report", rig.root, "--out", page)]
    seen, victims, finished = [], [], 0

    def committed():
        nonlocal seen
        with checkpoints.reading():
            with rig.ledger.transaction(write=False):
                now = [(record, rig.ledger.verdicts(round=record.number)) for record in rig.ledger.rounds()]
                needed = needed_rounds(rig.folder)
            for number in needed:
                checkpoints.verify(now[number][0])
        assert now[: len(seen)] == seen
        seen = now

    for turn in range(kills):
        reader = rig.command(*readers[turn % 2])
        if chance.random() < 0.6:  # otherwise this kill lands while the last victim is still recovering
            rig.wait_for_round(rig.ledger.last_round() + 1)
        if turn % 4 == 3:
            rig.ledger.ask_to_withdraw("c", "a drill")
        elif not rig.ledger.withdrawing():
            release(rig.folder, "c")
        time.sleep(chance.uniform(0, 0.4))
        victims.append(victim := chance.choice(["server", chance.choice("abc")]))
        assert all(process.status is None for process in processes.values())
        committed()
        processes[victim].kill()
        committed()
        processes[victim] = start[victim]()
        if turn % 7 == 6:
            assert reader.wait() == 0, reader.output()
            finished += 1
        reader.kill()
        assert not model.exists() or load_file(model).keys() == rig.model(0).keys()
        assert not page.exists() or page.read_text().endswith("</html>")

    processes["server"].kill()
    change_settings(rig.folder, [f"rounds={rig.ledger.last_round() + 2}"])
    processes["server"] = rig.serve()
    until(lambda: processes["server"].status is not None)
    assert [process.wait() for process in processes.values()] == [0] * 4
    committed()
    last, taken = rig.ledger.last_round(), rig.ledger.withdrawals()
    assert [(record.number, record.parent) for record, _ in seen[1:]] == [(n, n - 1) for n in range(1, last + 1)]
    for _, verdicts in seen[1:]:
        assert [(verdict.client, bool(verdict.scores)) for verdict in verdicts[:2]] == [("a", True), ("b", True)]
    held = {site: holding.in_model for site, holding in rig.ledger.holdings().items() if holding.in_model}
    assert taken and held == rig.ledger.withdrawable() and len(checkpoints.kept()) < last
    print(
        f"\n{kills} kills, {victims.count('server')} of the server, and as many exports and reports, "
        f"of which {finished} were left to finish; {len(taken)} withdrawals; "
        f"{last} rounds committed, each once and intact"
    )
