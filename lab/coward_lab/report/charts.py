"""The charts of one experiment, over all its seeds."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import auc, roc_curve

from coward.io.pictures import BLUE, GREEN, ORANGE, PURPLE, RED, Axes, Panel
from coward_lab.report.runs import Row, grouped
from coward_lab.results import Result
from coward_lab.scoring import score_columns, suspicions

CURVES = {
    "accuracy": BLUE,
    "attack_success": RED,
    "watermark_strength": GREEN,
    "first_success": ORANGE,
    "first_success_switched": PURPLE,
}
KINDS = {False: ("honest", BLUE), True: ("poisoned", RED)}


def panels(results: Sequence[Result]) -> list[Panel]:
    found: list[Panel] = [partial(_curves, [row for result in results for row in result.summary["curve"]])]
    updates = [row for result in results for row in result.updates]
    for column in score_columns(updates):
        scored = [row for row in updates if column in row]
        found.append(partial(_distribution, scored, column))
        if len({row["poisoned"] for row in scored}) == 2:
            found.append(partial(_roc, scored, column))
    if updates:
        found += [partial(_verdicts, updates), partial(_skew, updates)]
    if probed := [row for row in updates if "bias" in row]:
        found += [partial(_retention, probed), partial(_bias, probed)]
        last = {row["client"]: row["poisoned"] for row in results[0].updates}
        examples = {last[site]: (site, matrix) for site, matrix in results[0].summary["confusions"].items()}
        found += [partial(_confusion, f"{site}, {KINDS[kind][0]}", matrix) for kind, (site, matrix) in examples.items()]
    return found


def _by_round(axes: Axes, rows: Sequence[Row], column: str, **style: str) -> None:
    """The mean in each round, in a band from the lowest to the highest."""
    rounds = grouped((row for row in rows if row.get(column) is not None), lambda row: row["round"])
    if values := {number: [row[column] for row in members] for number, members in sorted(rounds.items())}:
        axes.plot(list(values), [fmean(each) for each in values.values()], **style)  # type: ignore[arg-type]
        bounds = ([bound(each) for each in values.values()] for bound in (min, max))
        axes.fill_between(list(values), next(bounds), next(bounds), color=style["color"], alpha=0.12, linewidth=0)
        axes.set(xlabel="round", ylim=(-0.02, 1.02))
        axes.legend()


def _curves(rows: Sequence[Row], axes: Axes) -> None:
    for column, colour in CURVES.items():
        _by_round(axes, rows, column, color=colour, label=column.replace("_", " "))
    axes.set_title("By round")


def _retention(rows: Sequence[Row], axes: Axes) -> None:
    for poisoned, members in grouped(rows, lambda row: row["poisoned"]).items():
        name, colour = KINDS[poisoned]
        _by_round(axes, members, "retention_switched", color=colour, label=name)
        _by_round(axes, members, "retention_unswitched", color=colour, label=f"{name}, no switch", linestyle=":")
    axes.set_title("Retention of the watermark")


def _distribution(rows: Sequence[Row], column: str, axes: Axes) -> None:
    edges = np.histogram_bin_edges([row[column] for row in rows], 30).tolist()
    for poisoned, members in grouped(rows, lambda row: row["poisoned"]).items():
        shares = [1 / len(members)] * len(members)
        name, colour = KINDS[poisoned]
        axes.hist([row[column] for row in members], edges, weights=shares, color=colour, alpha=0.6, label=name)
    axes.set(title="Scores", xlabel=column.removeprefix("score_"), ylabel="share of updates")
    axes.legend()


def _roc(rows: Sequence[Row], column: str, axes: Axes) -> None:
    false, true, _ = roc_curve([row["poisoned"] for row in rows], suspicions(rows, column))
    axes.plot(false, true, color=BLUE, label=f"AUC {auc(false, true):.3f}")
    axes.set(title=f"ROC of {column.removeprefix('score_')}", xlabel="false positive rate", ylabel="true positive rate")
    axes.legend(loc="lower right")


def _verdicts(rows: Sequence[Row], axes: Axes) -> None:
    counts = np.zeros((2, 2), dtype=int)
    for row in rows:
        counts[int(row["poisoned"]), int(row["flagged"])] += 1
    _shade(axes, counts)
    for (down, across), count in np.ndenumerate(counts):
        axes.text(across, down, str(count), ha="center", va="center")
    axes.set_xticks([0, 1], ["accepted", "flagged"])
    axes.set_yticks([0, 1], ["honest", "poisoned"])
    axes.set_title("Verdicts")


def _confusion(title: str, matrix: list[list[int]], axes: Axes) -> None:
    _shade(axes, matrix)
    axes.set(title=f"Planting set: {title}", xlabel="predicted", ylabel="planted (last: watermark)")


def _shade(axes: Axes, matrix: ArrayLike) -> None:
    counts = np.asarray(matrix)
    axes.imshow(counts / counts.sum(axis=1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1.6, aspect="auto")


def _skew(rows: Sequence[Row], axes: Axes) -> None:
    def largest_share(row: Row) -> float:
        counts = list(map(int, str(row["classes"]).split()))
        return max(counts) / sum(counts)

    groups = grouped(rows, lambda row: (row["poisoned"], row["flagged"]))
    for (poisoned, flagged), members in sorted(groups.items()):
        name, colour = KINDS[poisoned]
        points = [largest_share(row) for row in members], [row["norm"] for row in members]
        label = f"{name}, flagged" if flagged else name
        axes.scatter(*points, s=14, color=colour, marker="x" if flagged else ".", linewidths=0.7, label=label)
    axes.set(title="Skewed data", xlabel="share of the site's largest class", ylabel="update norm")
    axes.legend()


def _bias(rows: Sequence[Row], axes: Axes) -> None:
    honest = sorted((row for row in rows if not row["poisoned"]), key=lambda row: row["bias"])
    size = max(1, -(-len(honest) // 6))
    parts = [honest[start : start + size] for start in range(0, len(honest), size)]
    axes.plot(*([fmean(row[key] for row in part) for part in parts] for key in ("bias", "flagged")), "o-", color=BLUE)
    axes.set(title="Bias on the planting set", xlabel="bias", ylabel="honest updates flagged", ylim=(-0.02, 1.02))
