"""`make drill`: a seeded federation goes through random kills of its server and its sites."""

import os
import random
import time

import pytest

from coward_server.admin.maintenance import change_settings
from coward_server.storage.checkpoints import Checkpoints
from rig import until


@pytest.mark.parametrize("kills", [8, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.drill])])
def test_no_committed_round_is_lost_repeated_or_altered(federation, kills):
    chance = random.Random(int(os.environ.get("DRILL_SEED", 0)))
    rig = federation(defence="coward", rounds=100_000, clients_per_round=3)
    start = {"server": rig.serve} | {name: lambda name=name: rig.join(name, "--seed", ord(name)) for name in "abc"}
    processes = {name: begin() for name, begin in start.items()}
    seen, victims = [], []

    def committed():
        nonlocal seen
        with rig.ledger.transaction(write=False):
            now = [(record, rig.ledger.verdicts(round=record.number)) for record in rig.ledger.rounds()]
        assert now[: len(seen)] == seen
        seen = now

    for _ in range(kills):
        if chance.random() < 0.6:  # otherwise this kill lands while the last victim is still recovering
            rig.wait_for_round(rig.ledger.last_round() + 1)
        time.sleep(chance.uniform(0, 0.4))
        victims.append(victim := chance.choice(["server", chance.choice("abc")]))
        assert all(process.status is None for process in processes.values())
        committed()
        processes[victim].kill()
        committed()
        processes[victim] = start[victim]()

    processes["server"].kill()
    last = rig.ledger.last_round() + 2
    change_settings(rig.folder, [f"rounds={last}"])
    processes["server"] = rig.serve()
    until(lambda: processes["server"].status is not None)
    assert [process.wait() for process in processes.values()] == [0] * 4
    committed()
    assert [(record.number, record.parent) for record, _ in seen[1:]] == [(n, n - 1) for n in range(1, last + 1)]
    for record, verdicts in seen[1:]:
        Checkpoints(rig.folder).verify(record)
        assert [(verdict.client, bool(verdict.scores)) for verdict in verdicts] == [(name, True) for name in "abc"]
    print(f"\n{kills} kills, {victims.count('server')} of the server; {last} rounds committed, each once and intact")
