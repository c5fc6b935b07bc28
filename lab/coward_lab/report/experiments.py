"""The report on a folder of experiments."""

from collections.abc import Callable, Mapping
from pathlib import Path

from coward.io.csv import save_rows
from coward.io.pages import write_page
from coward.io.pictures import picture
from coward_lab.report.charts import panels
from coward_lab.report.consortium import consortium
from coward_lab.report.labels import labeller, order
from coward_lab.report.outcomes import summary
from coward_lab.report.runs import as_row, grouped
from coward_lab.report.tables import beside_the_paper, scoreboards
from coward_lab.results import Result

PAGES = Path(__file__).with_name("pages")


def report_experiments(results: Mapping[str, Result], file: Path, advance: Callable[[int, str], object]) -> None:
    """Writes the page, and beside it a CSV file with a row for each run."""
    rows = sorted((as_row(name, result) for name, result in results.items()), key=order)
    label = labeller(rows, "federation", "defence", "attack", always=("task", "defence", "attack"))
    pictures, done = {}, 0
    for name, members in grouped(rows, label).items():
        pictures[name] = picture(panels([results[row["run"]] for row in members]))
        advance(done := done + len(members), name)
    write_page(
        file,
        PAGES / "experiments.html",
        runs=len(rows),
        seeds=sorted({row["seed"] for row in rows}),
        hardware=sorted({row["hardware"] for row in rows}),
        notes=sorted({note for result in results.values() for note in result.summary["notes"]}),
        tables=summary([row for row in rows if "sites" in row])
        + consortium(rows)
        + scoreboards(rows)
        + beside_the_paper(rows),
        pictures=pictures,
    )
    save_rows(file.with_suffix(".csv"), rows)
