"""The report's charts."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from statistics import median

from coward.defences.coward.config import COMBINED
from coward.io.pictures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Axes, picture
from coward_server.storage.ledger.records import OUTCOMES, RoundRecord, VerdictRecord

COLOURS = dict(zip(OUTCOMES, (BLUE, RED, ORANGE, PURPLE, GREY, GREEN), strict=True))
SIZE, LETTERS = (5.6, 2.8), 11


def learning(
    validated: Sequence[RoundRecord], losses: Sequence[tuple[int, float]], rounds: Sequence[RoundRecord]
) -> str | None:
    """One chart for each figure that there is."""
    medians = {number - 1: median(loss for _, loss in items) for number, items in groupby(losses, lambda item: item[0])}
    lines: dict[str, Mapping[int, float | None]] = {
        "Accuracy on the server's validation_data": {item.number: item.accuracy for item in validated},
        "Median held-out loss of all sites (lower is better)": medians,
        "Share of the watermark that the model holds": {item.number: item.watermark_strength for item in rounds},
    }
    known = {title: {x: y for x, y in points.items() if y is not None} for title, points in lines.items()}
    panels = [partial(_line, title, points) for title, points in known.items() if points]
    return picture(panels, across=2, size=SIZE, letters=LETTERS) if panels else None


def timeline(sites: dict[str, list[VerdictRecord]]) -> str:
    return picture([partial(_timeline, sites)], size=(2 * SIZE[0], 1.2 + len(sites) / 3.5), letters=LETTERS)


def scores(verdicts: Sequence[VerdictRecord]) -> str | None:
    signals = sorted({signal for item in verdicts for signal in item.scores}, key=lambda name: (name != COMBINED, name))
    panels = [partial(_signal, verdicts, signal) for signal in signals]
    return picture(panels, across=2, size=SIZE, letters=LETTERS) if panels else None


def _line(title: str, points: dict[int, float], axes: Axes) -> None:
    axes.plot(list(points), list(points.values()), ".-", color=BLUE)
    axes.set(xlabel="round", title=title)
    axes.set_ylim(min(0, *points.values()), None if "loss" in title else 1.02)
    axes.locator_params("x", integer=True)


def _timeline(sites: dict[str, list[VerdictRecord]], axes: Axes) -> None:
    def mark(label: str, **style: object) -> None:
        points = [
            (item.round, row)
            for row, items in enumerate(sites.values())
            for item in items
            if (item.withdrawn if label == "withdrawn" else item.outcome == label)
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), label=label, **style)  # type: ignore[arg-type]

    for outcome, colour in COLOURS.items():
        mark(outcome, color=colour, marker="." if outcome == "accepted" else "s", s=60)
    mark("withdrawn", color="black", marker="x", s=130)
    axes.set_yticks(range(len(sites)), list(sites))
    axes.set(xlabel="round", ylim=(len(sites) - 0.5, -0.5))
    axes.locator_params("x", integer=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(COLOURS) + 1)


def _signal(verdicts: Sequence[VerdictRecord], signal: str, axes: Axes) -> None:
    scored = [item for item in verdicts if signal in item.scores]
    limits = {item.round: item.thresholds[signal] for item in scored if signal in item.thresholds}
    axes.plot(list(limits), list(limits.values()), color=GREY, linestyle="--", label="threshold")
    colours = [RED if item.flagged else BLUE for item in scored]
    axes.scatter([item.round for item in scored], [item.scores[signal] for item in scored], c=colours, s=20)
    axes.set(xlabel="round", ylabel="score", title="all signals combined" if signal == COMBINED else signal)
    axes.locator_params("x", integer=True)
    axes.legend()
