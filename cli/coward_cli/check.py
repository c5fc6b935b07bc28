"""The command to run before anyone is invited."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coward.defence.registry import UNPROTECTED
from coward.errors import CowardError, InputError
from coward.io.config import split_assignment
from coward.io.wording import with_interval
from coward_cli.options import Json, TaskName
from coward_cli.printing import print_json, progress, say

if TYPE_CHECKING:
    from coward_lab.check import Findings


def check(
    task: TaskName,
    data: Annotated[Path | None, typer.Option(help="A sample of data, in any form that join takes.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="As for init: tune, training.rate, ...")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether the defence works on this model, and what a round costs. Exits 1 if it does not.

    Example: `coward check --task timm/resnet18.a1_in1k --set tune=lora --data images/`
    """
    from coward_lab import check as rehearsal
    from coward_lab.simulator.grid import read_grid

    typed = [f"defence_options.{item}" if item.startswith("false_positive_budget") else item for item in settings or ()]
    given = [f"task={task}", *([f"data={data}"] if data else []), *typed]
    cell, *more = read_grid(None, [*rehearsal.REHEARSAL, *given])
    if more:
        raise InputError("check takes one value for each key; use `coward simulate` for a grid")
    keys = [split_assignment(item)[0] for item in typed]
    with progress("rehearsing", cell.experiment.rounds) as advance:
        found = rehearsal.check(cell.experiment, keys, lambda row: advance(row["round"], "rounds rehearsed"))
    print_json(asdict(found) | {"works": not found.problems}) if as_json else _show(found)
    if found.problems:
        raise CowardError("the check did not pass")


def _show(found: "Findings") -> None:
    size, figures = f"{found.model_bytes / 1e6:.1f} MB", found.rehearsal
    say(f"Model      {found.parameters:,} parameters, {found.trainable:,} trainable; {size} each way for each site")
    if found.watermark_strength is not None:
        say(f"Watermark  holds {found.watermark_strength:.0%}")
    for signal, fault in found.protection.items():
        if fault and signal != UNPROTECTED:
            say(f"Not used   {signal}, as {fault}")
    if figures:
        examples = f"{figures['images']} {found.scale or 'examples'}"
        say(f"Rehearsal  {figures['sites']} sites on {examples}")
        reached = f"{with_interval(figures['accuracy'], int(figures['held_out']))} on {figures['held_out']} held out"
        say(f"Accuracy   {reached}; always naming the commonest class gives {figures['guessing']:.0%}")
        own, final = figures["backdoor_success"], figures["attack_success"]
        say(f"Backdoor   works on {own:.0%} of inputs in the poisoner's own model, and on {final:.0%} in the final one")
        for signal, scores in found.scores.items():
            medians = f"honest {scores['honest']:.2f}, backdoored {scores['backdoored']:.2f}"
            say(f"{signal.capitalize():<10} {medians}; separation {scores['separation']:.0%}")
        caught, mistaken = figures["true_positive_rate"], figures["false_positive_rate"]
        say(f"Flagged    {caught:.0%} of backdoored updates, {mistaken:.0%} of honest ones")
        say(f"A round    {found.defence_seconds:.1f} s of defence, and {figures['training_seconds']:.1f} s of training")
    else:
        say(f"Planting   {found.defence_seconds:.1f} s")
    valid = "The model is valid" + ("." if found.watermark_strength is None else ", and takes the watermark.")
    verdict = "The defence stopped this poisoner." if figures else valid
    print()
    for line in [*(found.problems or [verdict]), *found.advice]:
        say(line)
