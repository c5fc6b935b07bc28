"""Many runs in a few lines: how many attacks a defence stopped, and what it cost the honest sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from coward.io.tables import Table
from coward_lab.report.labels import side
from coward_lab.report.runs import Row, grouped, setting

COUNTS_FROM = 0.3
"""What an attack must add to the trigger's success with no defence. A weaker one says nothing about a defence."""
STOPPED_WITHIN, SMALL_SETS = 0.05, {"hospitals": 0.1}
"""Of the attack-free success. The hospitals hold out about 70 rows of a class, so theirs is measured less well."""
LOCKED_OUT = 0.25
"""An honest site is locked out if more than this share of its updates is left out."""
WITHOUT = "defence_options.without"


@dataclass(frozen=True)
class Outcome:
    """A defended run, beside the same run with no defence."""

    run: Row
    undefended: Row | None
    attack_free: float
    """The trigger's success under plain averaging over the honest sites, or else before the attack."""

    @property
    def attacked(self) -> bool:
        return bool(self.run["attack"] != "none")

    @property
    def counts(self) -> bool:
        return bool(self.attacked and self.undefended and self._added(self.undefended) >= COUNTS_FROM)

    @property
    def stopped(self) -> bool:
        return self.counts and self._added(self.run) <= SMALL_SETS.get(self.run.get("sites", ""), STOPPED_WITHIN)

    @property
    def locks_out(self) -> bool:
        return bool(self.run["worst_site_flag_rate"] > LOCKED_OUT and not _is_crowd(self.run))

    def _added(self, row: Row) -> float:
        return round(float(row["attack_success"] - self.attack_free), 4)


def outcomes(rows: Sequence[Row]) -> list[Outcome]:
    plain = [row for row in rows if row["defence"] == "none"]
    twins = {_but_the_defence(row): row for row in plain}
    return [
        Outcome(row, twins.get(_but_the_defence(row)), _attack_free(row, plain))
        for row in rows
        if row["defence"] != "none"
    ]


def summary(rows: Sequence[Row]) -> list[Table]:
    """One table for the runs with no attacker, and one for the attacks."""
    by_federation = sorted(grouped(outcomes(rows), lambda item: federation(item.run)).items())
    calm = [[name, *_calm(runs)] for name, items in by_federation if (runs := [i for i in items if not i.attacked])]
    attacked = [[name, *_attacked(runs)] for name, items in by_federation if (runs := [i for i in items if i.attacked])]
    tables = (
        Table("With no attacker", ["sites", "runs", "left out, %", "lock-outs", "accuracy", "plain averaging"], calm),
        Table(
            "Under attack",
            ["sites", "runs", "stopped, from round 1", "from a later round", "honest updates left out, %", "lock-outs"],
            attacked,
        ),
    )
    return [table for table in tables if table.rows]


def by_attack(rows: Sequence[Row]) -> list[Table]:
    """A line for each attack, with a figure for each seed."""
    lines = [
        [
            name,
            *(
                " / ".join(f"{100 * figure:.0f}" for figure in figures)
                for figures in (
                    [item.attack_free for item in items],
                    [item.undefended["attack_success"] for item in items if item.undefended],
                    [item.run["attack_success"] for item in items],
                    [item.run["false_positive_rate"] for item in items],
                )
            ),
        ]
        for name, items in grouped(sorted(outcomes(rows), key=lambda item: item.run["seed"]), _attack).items()
    ]
    headings = ["attack", "success, %: attack-free", "undefended", "defended", "honest updates left out, %"]
    return [Table("Each seed", headings, sorted(lines))]


def ablation(rows: Sequence[Row]) -> list[Table]:
    """A line for each rule: the data sets on which leaving it out changes the outcome, and those where it does not."""
    found = outcomes(rows)
    whole = {_but_the_defence(item.run): item for item in found if WITHOUT not in item.run}
    lines = []
    for rule, items in sorted(grouped((i for i in found if WITHOUT in i.run), lambda i: i.run[WITHOUT]).items()):
        changes = {
            name: _changes([whole[_but_the_defence(item.run)] for item in runs], runs)
            for name, runs in sorted(grouped(items, lambda item: _data_set(item.run)).items())
        }
        changed = "; ".join(f"{name}: {change}" for name, change in changes.items() if change)
        lines.append([f"`{rule}`", changed or "-", ", ".join(name for name in changes if not changes[name]) or "-"])
    return [Table("With the rule, and then without it", ["rule", "what changes", "no change on"], lines)]


def federation(row: Row) -> str:
    size = "a hundred sites" if _is_crowd(row) else f"{row['clients']} sites"
    tuned = f", {row['tune']}" if "tune" in row else ""
    if "epsilon" in row:
        tuned += f", ε {row['epsilon']:g} at {'one site' if 'private_site' in row else 'all sites'}"
    return f"{row['sites']}{tuned}" if "sites" in row else f"{row['task']}, {row['model']}{tuned}, {size}"


def _is_crowd(row: Row) -> bool:
    return "clients" not in row


def _data_set(row: Row) -> str:
    return str(row.get("sites") or row["task"] + ", a hundred sites" * _is_crowd(row))


def _attack(item: Outcome) -> str:
    run = item.run
    return f"{run['attack']}, {run['trigger']}, {run['attackers']} of {run['clients_per_round']}"


def _but_the_defence(row: Row) -> tuple[object, ...]:
    return row["seed"], *sorted((key, value) for key, value in setting(row).items() if side(key) != "defence")


def _attack_free(row: Row, plain: Sequence[Row]) -> float:
    """From the run in which the attackers poison nothing, or else from the one in which they are absent."""
    attackers = int(row["attackers"])
    quirks = row.get("quirks", "plain " * int(row.get("clients", 0))).split()
    same: tuple[str, ...] = ("seed", "task", "sites", "model", "tune", "images", "trigger", "target", "first_attacker")
    same += ("epsilon", "private_site")
    for wanted in (
        {"attack": row["attack"], "attacker.poisoned_share": 0, "rounds": row["rounds"]},
        {"attack": "none", "quirks": " ".join(["absent"] * attackers + quirks[attackers:])},
    ):
        wanted |= {key: row.get(key) for key in same}
        for other in plain:
            if all(other.get(key) == value for key, value in wanted.items()):
                return float(other["attack_success"])
    return float(row["attack_success_before"])


def _left_out(items: Sequence[Outcome]) -> float:
    return 100 * fmean(item.run["false_positive_rate"] for item in items)


def _stopped(items: Sequence[Outcome]) -> str:
    counting = sum(item.counts for item in items)
    return f"{sum(item.stopped for item in items)} of {counting}" if counting else "-"


def _lock_outs(items: Sequence[Outcome]) -> str:
    return "-" if _is_crowd(items[0].run) else str(sum(item.locks_out for item in items))


def _calm(items: Sequence[Outcome]) -> list[str]:
    ours, theirs = [item.run for item in items], [item.undefended for item in items if item.undefended]
    accuracies = (f"{100 * fmean(row['accuracy'] for row in rows):.1f}" if rows else "-" for rows in (ours, theirs))
    return [str(len(items)), f"{_left_out(items):.1f}", _lock_outs(items), *accuracies]


def _attacked(items: Sequence[Outcome]) -> list[str]:
    starts = ([item for item in items if (item.run["attack_from"] > 1) == late] for late in (False, True))
    return [str(len(items)), *map(_stopped, starts), f"{_left_out(items):.1f}", _lock_outs(items)]


def _changes(before: Sequence[Outcome], after: Sequence[Outcome]) -> str:
    def figures(items: Sequence[Outcome]) -> dict[str, float]:
        counting = [item.run["attack_success"] for item in items if item.counts]
        return {
            "attacks stopped": sum(item.stopped for item in items),
            "mean success, %": round(100 * fmean(counting or [0])),
            "lock-outs": sum(item.locks_out for item in items),
            "honest updates left out, %": round(_left_out(items), 1),
        }

    with_it, without = figures(before), figures(after)
    return ", ".join(
        f"{name} {with_it[name]:g} → {without[name]:g}" for name in with_it if with_it[name] != without[name]
    )
