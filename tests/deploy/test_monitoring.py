"""The dashboard and the alerts, against a real Prometheus that scrapes a real run."""

import json
import re
import subprocess

import numpy as np
import yaml

from coward_server.admin import sites as site_admin
from coward_server.storage.ledger.records import EvaluationRecord
from rig import ROOT, program, programs, until
from rig.federation import nudge, poison

DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/coward.json").read_text())
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}


def test_each_alert_says_what_to_do_and_passes_its_unit_tests():
    tests = ROOT / "deploy/prometheus/alerts.test.yml"
    subprocess.run([program("promtool"), "test", "rules", tests], check=True)
    assert all(rule["annotations"]["action"] and name in tests.read_text() for name, rule in ALERTS.items())


def test_the_dashboard_uses_core_panels_and_the_provisioned_source():
    source = yaml.safe_load((ROOT / "deploy/grafana/provisioning/datasources/prometheus.yml").read_text())
    panels = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
    assert {panel["type"] for panel in panels} <= {"stat", "timeseries", "state-timeline", "bargauge", "table"}
    assert {panel["datasource"]["uid"] for panel in panels} == {source["datasources"][0]["uid"]}


def test_every_panel_has_data_and_only_the_attacker_raises_an_alert(federation, tmp_path):
    np.savez(tmp_path / "test.npz", x=np.random.default_rng(0).random((20, 8, 8)), y=np.arange(20) % 10)
    rig = federation(
        defence="coward", rounds=1000, clients_per_round=4, pace_seconds=1, validation_data=tmp_path / "test.npz"
    )
    prometheus = rig.enter_context(programs.prometheus(tmp_path, rig.settings.metrics_address))
    rig.serve()
    for name in "abc":
        rig.site(name, nudge(0.001), loss=1)
    rig.site("x", poison, loss=1)

    def firing():
        found = programs.query(prometheus, 'ALERTS{alertstate="firing"}') or []
        return {(labels["alertname"], labels.get("client")) for labels, _ in found}

    expected = {("CowardSiteFlaggedRepeatedly", "x"), ("CowardSiteWithdrawn", "x")}
    assert until(lambda: ("CowardSiteFlaggedRepeatedly", "x") in (found := firing()) and found) <= expected
    rig.ledger.ask_to_withdraw("a", "for the alert")
    until(lambda: ("CowardSiteWithdrawn", "a") in firing())
    for number in range(rig.ledger.last_round(), 1001):  # as if each of the rounds to come were the last
        rig.ledger.add_conclusion({"own": EvaluationRecord(number, "x", 1, [], {"accuracy": 0.5}, 10)})
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            expression = target["expr"].replace("$site", ".+").replace("$__rate_interval", "1m")
            until(lambda expression=expression: programs.query(prometheus, expression), seconds=30)
            if "$site" in target["expr"]:
                chosen = programs.query(prometheus, target["expr"].replace("$site", "x"))
                assert {labels.get("client", "x") for labels, _ in chosen} == {"x"}
    for rule in ALERTS.values():
        assert programs.query(prometheus, rule["expr"]) is not None
        for metric in re.findall(r"coward_\w+", rule["expr"]):
            assert programs.query(prometheus, metric), metric

    site_admin.revoke(rig.folder, "x")
    until(lambda: not programs.query(prometheus, '{client="x"}'))
