"""`make gate`: a fixed selection of the experiments, run afresh and held against the results that are committed.

python -m coward_lab.gate experiments data
"""

import sys
import tempfile
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from coward.errors import CowardError
from coward.io.csv import load_rows
from coward_lab.report.outcomes import outcomes, summary
from coward_lab.report.runs import Row, as_row
from coward_lab.simulator.campaign import Campaign
from coward_lab.simulator.grid import Cell, read_grid

SELECTION: dict[str, dict[str, Container[object]]] = {
    "hospitals": {"seed": range(10, 15)},
    "census": {"seed": [11]},
    "pacs": {"seed": [10], "tune": ["head"]},
    "pacs-two": {"seed": [11]},
    "reviews": {"seed": [11]},
    "consortium": {"seed": [40]},
    "roster": {"seed": [40]},
    "crowd": {"seed": [10]},
}
"""Which cells of each file."""


def selected(folder: Path, data: Path) -> Iterator[Cell]:
    for name in SELECTION:
        cells = read_grid(file := folder / f"{name}.toml")
        cells = cells if cells[0].experiment.sites else read_grid(file, [f"data={data}"])
        yield from (cell for cell in cells if _is_chosen(name, vars(cell.experiment)))


def committed(folder: Path) -> list[Row]:
    return [row for name in SELECTION for row in load_rows(folder / "results" / f"{name}.csv") if _is_chosen(name, row)]


def _is_chosen(name: str, settings: Mapping[str, object]) -> bool:
    return all(settings[key] in values for key, values in SELECTION[name].items())


def tally(rows: Sequence[Row]) -> tuple[int, int]:
    """The attacks that count and get through, and the runs that lock an honest site out."""
    found = outcomes(rows)
    return sum(item.counts and not item.stopped for item in found), sum(item.locks_out for item in found)


def main(folder: Path, data: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory(prefix="coward-gate-") as out:
        campaign = Campaign(list(selected(folder, data)), Path(out))
        for cell, result in campaign.run(ray="off"):
            if isinstance(result, str):
                raise CowardError(f"{cell.name}: {result}")
            rows.append(as_row(cell.name, result))
            print(f"{len(rows)} of {len(campaign.cells)}: {cell.name}", file=sys.stderr)
    print(*(table.markdown() for table in summary(rows)), sep="\n")
    now, before = tally(rows), tally(committed(folder))
    for what, ours, theirs in zip(("Attacks that got through", "Runs with a lock-out"), now, before, strict=True):
        print(f"{what}: {ours}, against {theirs} in the committed results.")
    sys.exit(any(ours > theirs for ours, theirs in zip(now, before, strict=True)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
