"""Commands that use an exported model. They need only its file."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from coward.errors import InputError
from coward.io.csv import write_csv
from coward.io.progress import showing
from coward.io.wording import describe_figures
from coward_cli.options import Device, Json
from coward_cli.printing import print_json, print_table, say

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="What `coward export` wrote.", show_default=False)]
OwnTask = Annotated[str | None, typer.Option(help="module:attribute, for a task that is not built in.")]


def predict(
    file: ModelFile,
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="Images, folders of them, or CSV files.", show_default=False),
    ],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: Json = False,
    task: OwnTask = None,
    device: Device = "auto",
) -> None:
    """Give each input's class and its probability.

    Example: `coward predict model.safetensors scans/ --csv > predictions.csv`
    """
    if as_json and as_csv:
        raise InputError("choose one of --json and --csv")
    if missing := next((path for path in inputs if not path.expanduser().exists()), None):
        raise InputError(f"{missing}: no such file or folder")
    from coward.exported.model import load

    model, rows = load(file, task, device=device), list[dict[str, Any]]()
    with showing():
        for path in inputs:  # nothing is printed until all of them have been read
            rows += model.predict(path)
    headings = list(rows[0])
    cells = ([json.dumps(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows)
    if as_json:
        print_json(rows)
    elif as_csv:
        write_csv(sys.stdout, headings, cells)
    else:
        print_table(headings, cells)


def evaluate(
    file: ModelFile,
    data: Annotated[Path, typer.Option(help="Labelled data, in any form that `join` takes.", show_default=False)],
    as_json: Json = False,
    task: OwnTask = None,
    device: Device = "auto",
) -> None:
    """Measure a model: its accuracy, AUC, and recall for each class. Of data in parts, it takes the test part.

    Example: `coward evaluate model.safetensors --data held-out/ --json`
    """
    from coward.exported.model import load

    with showing():
        figures = load(file, task, device=device).evaluate(data)
    if as_json:
        print_json(figures)
        return
    say(f"On {figures['examples']} examples: {describe_figures(figures, figures['examples'])}.")
    if figures["recall"]:
        print()
        recall = figures["recall"].items()
        print_table(["class", "recall"], ([name, "-" if value is None else f"{value:.1%}"] for name, value in recall))
