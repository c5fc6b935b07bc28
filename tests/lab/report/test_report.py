import re

from coward.io.csv import load_rows
from coward_lab.report.outcomes import summary
from coward_lab.report.runs import as_row
from coward_lab.report.tables import PUBLISHED, beside_the_paper, scoreboards
from coward_lab.results import Result
from rig.experiments import flags


def row(**keys):
    figures = {"true_positive_rate": 1, "false_positive_rate": 0.1, "attack_success": 0.02, "accuracy": 0.9}
    return {"task": "cifar10", "alpha": 0.3, "defence": "coward-paper", "attack": "vanilla", "seed": 0} | figures | keys


def test_a_table_has_defences_down_attacks_across_and_the_spread_over_seeds():
    (table,) = scoreboards([row(), row(seed=1, accuracy=0.8), row(attack="pgd"), row(defence="none", accuracy=0.5)])
    assert table.headings == ["defence", "vanilla", "pgd"]
    assert table.rows == [
        ["none", "100 / 10 / 2 / 50", "not run"],
        ["coward-paper", "100±0 / 10±0 / 2±0 / 85±7", "100 / 10 / 2 / 90"],
    ]


def test_runs_that_differ_in_any_key_are_never_averaged():
    rows = [row(), row(rounds=5), row(**{"defence_options.passes": 2}), row(trigger="blend"), row(alpha=0.9)]
    assert "±" not in "".join(table.markdown() for table in scoreboards(rows))


def test_the_papers_figures_stand_beside_ours_with_the_target_class_counted():
    measured = {"published": "II", "attack_success_all": 0.11, "false_positive_rate_late": 0.05}
    (table,) = beside_the_paper([row(**measured), row(**measured, task="mnist"), row()])
    assert [line[2] for line in table.rows] == ["100.0 / 5.0 / 11.0 / 90.0"] * 2
    assert [line[3] for line in table.rows] == ["-", "99.0 / 9.6 / 10.0 / 90.4"]
    assert len({(entry["table"], entry["setting"]) for entry in load_rows(PUBLISHED)}) == len(load_rows(PUBLISHED))


def test_false_flags_before_the_attack_do_not_count_beside_the_paper():
    updates = [{"round": number, "poisoned": False, "flagged": number < 4} for number in range(1, 7)]
    summary = {"experiment": {"attack_from": 3}, "seconds": {}, "notes": [], "hardware": ""}
    assert as_row("run", Result(summary, updates))["false_positive_rate_late"] == 0.25


def test_a_page_of_experiments_is_self_contained_and_its_csv_has_every_run(coward, tmp_path):
    coward("simulate", *flags("defence=none,coward-paper", "seed=0,1", "probe=true"), "--workers", 1, "--out", tmp_path)
    assert coward("report", tmp_path).status == 0
    page, rows = (tmp_path / "report.html").read_text(), load_rows(tmp_path / "report.csv")
    assert [source[:22] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/png;base64,"] * 2
    assert "±" in page and "stand-in" in page and len(rows) == 4
    assert all(item["accuracy"] == round(Result.read(tmp_path / item["run"]).summary["accuracy"], 4) for item in rows)


def test_a_folder_without_results_or_with_newer_ones_is_named(coward, tmp_path):
    assert "holds neither" in coward("report", tmp_path).err
    (tmp_path / "result.json").write_text('{"format": 2}')
    ran = coward("report", tmp_path)
    assert ran.status == 2 and "format version 2" in ran.err


def test_an_attack_counts_beside_its_undefended_twin_and_is_stopped_beside_plain_averaging_over_the_honest():
    def run(seed, defence, success, **keys):
        common = {
            "sites": "pacs",
            "clients": 3,
            "attackers": 1,
            "rounds": 9,
            "attack_from": 1,
            "worst_site_flag_rate": 0,
        }
        return row(**common | {"attack_success_before": 0} | keys, seed=seed, defence=defence, attack_success=success)

    rows = [run(seed, "none", 0.2, attack="none", quirks="absent plain plain") for seed in range(3)]
    rows += [run(seed, "none", success) for seed, success in enumerate([0.9, 0.9, 0.4])]
    rows += [run(0, "coward", 0.24), run(1, "coward", 0.3, worst_site_flag_rate=0.3), run(2, "coward", 0.2)]
    (table,) = summary(rows)
    assert table.rows == [["pacs", "3", "1 of 2", "-", "10.0", "1"]]
