"""What real sites gained, from runs with no attacker, as means over the seeds."""

from collections.abc import Sequence
from statistics import fmean

from coward.io.tables import Table
from coward_lab.report.outcomes import federation
from coward_lab.report.runs import Row, grouped

MODELS = ("alone", "shared", "own")


def gains(rows: Sequence[Row]) -> list[Table]:
    """A line for each site, from the runs in which all take part, and one for a site that the operator withdraws."""
    lines = []
    for (name, withdrawn), runs in sorted(grouped(rows, lambda row: (federation(row), _withdrawn(row))).items()):
        for place, site in enumerate(runs[0]["site_names"].split()):
            if withdrawn in ("", site):
                alone, shared, own = (_mean(runs, f"site_{model}", place) for model in MODELS)
                figures = [*(f"{value:.1f}" for value in (alone, shared, own)), f"{own - max(alone, shared):+z.1f}"]
                lines.append([name, site + ", withdrawn" * bool(withdrawn), *figures])
    return [Table("Held-out accuracy, %", ["data", "site", *MODELS, "own, less the better of those"], lines)]


def accuracies(rows: Sequence[Row]) -> list[Table]:
    """A line for each data set, and a column for each defence or `fewest_batches` that the runs differ in."""
    key = "defence" if len({row["defence"] for row in rows}) > 1 else "training.fewest_batches"
    values = sorted({row[key] for row in rows}, key=lambda value: (value != "none", value))
    lines = [
        [name, *(f"{100 * fmean(row['accuracy'] for row in runs if row[key] == value):.1f}" for value in values)]
        for name, runs in sorted(grouped(rows, federation).items())
    ]
    return [Table(f"Accuracy, %, by `{key}`", ["data", *(str(value).rpartition(":")[2] for value in values)], lines)]


def beside_pooled(rows: Sequence[Row]) -> list[Table]:
    keys = {
        "accuracy": "each site's class mix",
        "accuracy_exported": "as exported",
        "pooled_regression": "pooled regression",
    }
    tables = grouped((row for row in rows if "pooled_regression" in row and not _withdrawn(row)), federation)
    lines = [
        [name, *(f"{100 * fmean(row[key] for row in runs):.1f}" for key in keys)]
        for name, runs in sorted(tables.items())
    ]
    return [Table("The shared model's accuracy on all held-out rows, %", ["data", *keys.values()], lines)]


def _withdrawn(row: Row) -> str:
    quirks, sites = row.get("quirks", "").split(), row["site_names"].split()
    return (
        sites[(quirks.index("withdrawn") + row.get("first_attacker", 1) - 1) % len(sites)]
        if "withdrawn" in quirks
        else ""
    )


def _mean(runs: Sequence[Row], key: str, place: int) -> float:
    return 100 * fmean(float(row[key].split()[place]) for row in runs)
