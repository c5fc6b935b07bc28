"""A long record slows neither status nor a scrape, and no reader holds up a commit. Work is counted, not timed."""

import sqlite3
from contextlib import closing

import pytest

from coward_server.admin.report.federation import report_federation
from coward_server.admin.status import read_status
from coward_server.config.in_force import InForce
from coward_server.metrics import Meter
from coward_server.rounds.client_manager import ClientManager
from rig.history import invent_history


@pytest.fixture
def steps(monkeypatch):
    """For each connection, which is one transaction: the hundreds of instructions that SQLite ran."""
    counts, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection, place = connect(*arguments, **options), len(counts)
        counts.append(0)
        connection.set_progress_handler(lambda: counts.__setitem__(place, counts[place] + 1), 100)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    return counts


def test_status_and_a_scrape_do_no_more_work_on_ten_times_the_rounds(federation, steps):
    work = []
    for rounds in (50, 500):
        rig, meter = federation(), Meter()
        invent_history(rig.folder, rounds, 20)
        with meter.exporting(rig.ledger, InForce(rig.folder, rig.settings), ClientManager(1)):
            start = len(steps)
            status, _ = read_status(rig.folder), list(meter.registry.collect())
        assert [site.in_model for site in status.sites] == [rounds] * 20 and status.held_out_loss is not None
        work.append(sum(steps[start:]))
    assert work[1] <= 1.2 * work[0]


def test_a_report_reads_in_short_transactions(federation, steps, monkeypatch):
    monkeypatch.setattr("coward_server.admin.report.charts.picture", lambda *panels, **options: "picture")
    longest = []
    for rounds in (600, 1800):
        rig = federation()
        invent_history(rig.folder, rounds, 20)
        start = len(steps)
        report_federation(rig.folder, rig.home / "report.html")
        longest.append(max(steps[start:]))
    assert longest[1] <= 1.2 * longest[0]


def test_a_migrated_ledger_has_the_tables_of_a_new_one(federation, coward, stored):
    def layout(file):
        with closing(sqlite3.connect(file)) as ledger:
            named = sorted(ledger.execute("SELECT type, name FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"))
            return [(name, ledger.execute(f"PRAGMA table_info({name})").fetchall()) for _, name in named]

    assert coward("status", stored / "federation").status == 0
    assert layout(stored / "federation" / "ledger.sqlite") == layout(federation().ledger.file)
