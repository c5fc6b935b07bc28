"""The researcher's command: one experiment, or a grid of them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coward.errors import CowardError
from coward_cli.printing import print_table, progress, say

if TYPE_CHECKING:
    from coward_lab.simulator.campaign import Campaign

FIGURES = {
    "accuracy": "accuracy",
    "attack_success": "attack success",
    "true_positive_rate": "TPR",
    "false_positive_rate": "FPR",
    "first_success_switched": "first backdoor",
}


def simulate(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results. The same command resumes.", show_default=False)
    ],
    file: Annotated[Path | None, typer.Argument(help="An experiment, in TOML.", show_default=False)] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Overrides the file. A,B makes a grid.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="CELL", help="Run only this cell of the grid.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Cells at once. Default: one a core.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster, or off. Default: local Ray, if installed.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the cells that are left, and run none.")] = False,
) -> None:
    """Simulate a federation under attack, or a grid of them.

    Example: `coward simulate --set defence=none,coward --set attackers=3 --out runs/first`
    """
    from coward_lab.results import Result
    from coward_lab.simulator.campaign import Campaign, cells_for

    campaign = Campaign(cells_for(file, settings or (), out.expanduser()), out.expanduser(), only or ())
    if dry_run:
        for cell in campaign.left:
            say(cell.name)
        return
    campaign.check()
    failed = []
    if campaign.single and campaign.left and ray in (None, "off"):
        _run_single(campaign)
    else:
        with progress("cells", len(campaign.left)) as advance:
            for done, (cell, outcome) in enumerate(campaign.run(workers=workers, ray=ray), 1):
                failed += [cell.name] if isinstance(outcome, str) else []
                advance(
                    done,
                    f"{cell.name}: " + (f"FAILED: {outcome}" if isinstance(outcome, str) else _brief(outcome.summary)),
                )
    found = {
        cell.name: Result.read(campaign.folder(cell)).summary for cell in campaign.cells if cell.name not in failed
    }
    keys = [key for key in FIGURES if any(key in summary for summary in found.values())]
    rows = (
        [name, *(f"{summary[key]:.1%}" if key in summary else "" for key in keys)] for name, summary in found.items()
    )
    print_table(["run", *(FIGURES[key] for key in keys)], rows)
    for note in sorted({note for summary in found.values() for note in summary["notes"] if "stand-in" in note}):
        say(f"Note: {note}.")
    if failed:
        raise CowardError(f"{len(failed)} of {len(campaign.cells)} cells failed; run one again with --only {failed[0]}")
    say(f"The results are in {out}. `coward report {out}` makes a page of them.")


def _run_single(campaign: "Campaign") -> None:
    from coward_lab.simulator.run import run_experiment

    experiment = campaign.left[0].experiment
    with progress("rounds", experiment.rounds) as advance:

        def report(row: dict[str, Any]) -> None:
            advance(
                row["round"], _brief(row) + (f"; flagged {', '.join(row['flagged'])}" if row.get("flagged") else "")
            )

        run_experiment(experiment, campaign.work, report).write(campaign.out)


def _brief(figures: dict[str, Any]) -> str:
    return ", ".join(f"{name} {figures[key]:.1%}" for key, name in FIGURES.items() if key in figures)
