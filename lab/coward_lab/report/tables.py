"""Tables of results, as text that the page and the docs both show. Figures are in percent."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from coward.io.csv import load_rows
from coward.io.tables import Table
from coward_lab.report.labels import labeller, order, side
from coward_lab.report.runs import Row, grouped, setting

HEADINGS = {
    "true_positive_rate": "TPR",
    "false_positive_rate": "FPR",
    "attack_success": "attack success",
    "accuracy": "accuracy",
    "attack_success_before": "success before the attack",
    "local_attack_success": "on the attacker's model",
    "first_success": "first backdoor",
    "first_success_switched": "with its statistics",
    "retention_switched": "honest retention",
    "retention_unswitched": "without the switch",
    "bias": "bias",
}
CELL = ("true_positive_rate", "false_positive_rate", "attack_success", "accuracy")
AS_PUBLISHED = ("true_positive_rate", "false_positive_rate", "attack_success_all", "accuracy")
AS_MEASURED = ("true_positive_rate", "false_positive_rate_late", "attack_success_all", "accuracy")
PUBLISHED = Path(__file__).with_name("published.csv")


def spread(rows: Sequence[Row], figure: str, digits: int = 0) -> str:
    """The mean over seeds, and their standard deviation if there are several."""
    values = [100 * row[figure] for row in rows if figure in row]
    if not values:
        return "-"
    return f"{fmean(values):.{digits}f}" + (f"±{stdev(values):.{digits}f}" if len(values) > 1 else "")


def scoreboards(rows: Sequence[Row]) -> list[Table]:
    """One table for each kind of federation: defences down, and attacks across."""
    rows = sorted(rows, key=order)
    title = labeller(rows, "federation", always=("task", "model", "alpha"))
    kinds = grouped(
        rows, lambda row: str(sorted(item for item in setting(row).items() if side(item[0]) == "federation"))
    )
    return [_scoreboard(title(members[0]), members) for members in kinds.values()]


def _scoreboard(title: str, rows: list[Row]) -> Table:
    defence, attack = labeller(rows, "defence", always=["defence"]), labeller(rows, "attack", always=["attack"])
    defences, attacks = grouped(rows, defence), grouped(rows, attack)
    if len(defences) > 1 and len(attacks) > 1:
        lines = []
        for name, members in defences.items():
            cells = grouped(members, attack)
            lines.append([name, *(_cell(cells[key], CELL) if key in cells else "not run" for key in attacks)])
        return Table(f"{title}: TPR / FPR / attack success / accuracy", ["defence", *attacks], lines)
    figures = [figure for figure in HEADINGS if any(figure in row for row in rows)]
    lines = [
        [*names, *(spread(members, figure, 1) for figure in figures)]
        for names, members in grouped(rows, lambda row: (defence(row), attack(row))).items()
    ]
    return Table(title, ["defence", "attack", *(HEADINGS[figure] for figure in figures)], lines)


def _cell(rows: Sequence[Row], figures: Sequence[str], digits: int = 0) -> str:
    return " / ".join(spread(rows, figure, digits) for figure in figures)


def beside_the_paper(rows: Sequence[Row]) -> list[Table]:
    """The runs whose `published` key names one of the paper's tables, with its figures if it has their setting."""
    named = [row for row in sorted(rows, key=order) if "published" in row]
    label = labeller(named, "federation", "defence", "attack", always=("defence", "attack"))
    published, lines = load_rows(PUBLISHED), []
    for name, members in grouped(named, label).items():
        entry = next((entry for entry in published if _describes(entry, members[0])), {})
        lines.append([members[0]["published"], name, _cell(members, AS_MEASURED, 1), _figures(entry)])
    title = "TPR / FPR from the attack's first round / attack success with the target class counted / accuracy"
    return [Table(title, ["table", "run", "here", "published"], lines)] if lines else []


def _describes(entry: Row, row: Row) -> bool:
    wanted = dict(pair.split("=") for pair in entry["setting"].split())
    return entry["table"] == row["published"] and all(_text(row.get(key)) == value for key, value in wanted.items())


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _figures(entry: Row) -> str:
    return " / ".join(str(entry.get(figure, "-")) for figure in AS_PUBLISHED) if entry else "-"
