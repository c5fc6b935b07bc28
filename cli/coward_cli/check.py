"""The command to run before anyone is invited."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coward.errors import CowardError, InputError
from coward_cli.options import Json, TaskName
from coward_cli.printing import print_json, progress, say

if TYPE_CHECKING:
    from coward_lab.check import Findings


def check(
    task: TaskName,
    data: Annotated[Path | None, typer.Option(help="A sample of images: class folders, or an .npz.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As for init: classes, training.rate, ...")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether the defence works on this model, and what a round costs. Exits 1 if it does not.

    Example: `coward check --task resnet18 --set image_size=64 --data images/`
    """
    from coward.tasks.loading import is_model_name
    from coward_lab import check as rehearsal
    from coward_lab.simulator.grid import read_grid

    given = [f"data={data}", *([f"classes={data}"] if is_model_name(task) and data.is_dir() else [])] if data else []
    typed = [f"defence_options.{item}" if item.startswith("false_positive_budget") else item for item in settings or ()]
    cell, *more = read_grid(None, [*rehearsal.REHEARSAL, f"task={task}", *given, *typed])
    if more:
        raise InputError("check takes one value for each key; use `coward simulate` for a grid")
    with progress("rehearsing", cell.experiment.rounds) as advance:
        found = rehearsal.check(cell.experiment, lambda row: advance(row["round"], "rounds rehearsed"))
    print_json(asdict(found) | {"works": not found.problems}) if as_json else _show(found)
    if found.problems:
        raise CowardError("the check did not pass")


def _show(found: "Findings") -> None:
    size, figures = f"{found.model_bytes / 1e6:.1f} MB", found.rehearsal
    say(f"Model      {found.parameters:,} parameters, {found.trainable:,} trainable; {size} each way for each site")
    if found.watermark_strength is not None:
        say(f"Watermark  holds {found.watermark_strength:.0%}")
    for signal, fault in found.protection.items():
        if fault:
            say(f"Not used   {signal}, as {fault}")
    if figures:
        say(f"Rehearsal  {figures['sites']} sites on {figures['images']} images, to accuracy {figures['accuracy']:.0%}")
        say(f"Backdoor   works on {figures['backdoor_success']:.0%} of images in the attacker's model")
        for signal, scores in found.scores.items():
            medians = f"honest {scores['honest']:.2f}, backdoored {scores['backdoored']:.2f}"
            say(f"{signal.capitalize():<10} {medians}; separation {scores['separation']:.0%}")
        caught, mistaken = figures["true_positive_rate"], figures["false_positive_rate"]
        say(f"Flagged    {caught:.0%} of backdoored updates, {mistaken:.0%} of honest ones")
        say(f"A round    {found.defence_seconds:.1f} s of defence, and {figures['training_seconds']:.1f} s of training")
    else:
        say(f"Planting   {found.defence_seconds:.1f} s")
    valid = "The model is valid" + ("." if found.watermark_strength is None else ", and takes the watermark.")
    verdict = "The defence works on this model." if figures else valid
    print()
    for line in [*(found.problems or [verdict]), *found.advice]:
        say(line)
