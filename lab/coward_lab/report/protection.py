"""What a defence changed: each of its runs beside the same run with no defence, and beside the one with no attack."""

from collections.abc import Sequence

from coward.io.pages import Table
from coward_lab.report.labels import labeller, order, side
from coward_lab.report.runs import Row, grouped, setting
from coward_lab.report.tables import spread

SUCCEEDS_BY = 0.4  # over the trigger's success before the attack; a weaker attack says nothing about a defence
HEADINGS = ["attack", "success: before", "undefended", "defended", "last ten", "TPR", "FPR", "accuracy lost"]


def protection(rows: Sequence[Row]) -> list[Table]:
    """One table for each federation, with a line for each defended run."""
    rows = sorted(rows, key=order)
    title = labeller([_timeless(row) for row in rows], "federation", always=("task", "model", "alpha"))
    attack = labeller(rows, "attack", always=["attack"])
    return [
        Table(name, HEADINGS, [_line(row, attack(row), members) for row in members if row["defence"] != "none"])
        for name, members in grouped(rows, lambda row: f"{title(_timeless(row))}, seed {row['seed']}").items()
    ]


def _line(row: Row, name: str, federation: Sequence[Row]) -> list[str]:
    undefended = [other for other in federation if other["defence"] == "none"]
    twins = [other for other in undefended if _undefended(other) == _undefended(row)]
    calm = [other["accuracy_last_ten"] for other in undefended if other["attack"] == "none"]
    attacked = row["attack"] != "none"
    weak = attacked and twins and twins[0]["attack_success"] < row["attack_success_before"] + SUCCEEDS_BY
    return [
        name + (", from round 1" if row["attack_from"] == 1 else "") + (" (does not count)" if weak else ""),
        spread([row], "attack_success_before"),
        spread(twins, "attack_success"),
        spread([row], "attack_success"),
        spread([row], "attack_success_last_ten"),
        spread([row] if attacked else [], "true_positive_rate"),
        spread([row], "false_positive_rate", 1),
        f"{100 * (calm[0] - row['accuracy_last_ten']):z.1f}" if calm else "-",
    ]


def _timeless(row: Row) -> Row:
    return {key: value for key, value in row.items() if key not in ("rounds", "attack_from")}


def _undefended(row: Row) -> Row:
    return {key: value for key, value in setting(row).items() if side(key) != "defence"}
