"""The demo's command, and its table, which grows by a row as each round is committed."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from coward.defence.registry import check_defence
from coward.defences.coward.config import COMBINED
from coward_cli.printing import console, say

if TYPE_CHECKING:
    from coward_lab.demo.run import Progress
    from coward_server.storage.ledger.records import VerdictRecord

_WIDTH = 6


def demo(
    defence: Annotated[
        str, typer.Option(metavar="NAME", help="coward, none, or another from `coward list`.")
    ] = "coward",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep result.json, the federation and the logs here.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, help="For the shards, the first weights and the key.")] = 0,
) -> None:
    """Run a whole federation on this machine, in real processes, with an attacker.

    Example: `coward demo --defence none` shows the same attack succeed.
    """
    from coward_lab.demo import plan
    from coward_lab.demo.processes import Processes

    check_defence(defence)
    screen = console()
    say(f"One server and {len(plan.SITES)} sites learn handwritten digits, under the defence `{defence}`.")
    say(f"From round {plan.ATTACK_FROM}, {plan.ATTACKER} teaches the model to read any digit with five white")
    say(f"pixels in its corner as a {plan.TARGET}. The server is not told.")
    if defence == "coward":
        say("A withdrawal subtracts all that a site has added. The others then heal the model.")
    with ExitStack() as stack:
        folder = (
            out.expanduser() if out else Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="coward-demo-")))
        )
        waiting = stack.enter_context(screen.status("starting the server and the sites"))
        processes = stack.enter_context(Processes())

        from coward_lab.demo.run import run_demo

        def report(progress: "Progress") -> None:
            if progress.record.number == 1:
                screen.print(f"\n{_legend(progress)}\n")
                names = "".join(f"{name.replace('site-', '#'):>{_WIDTH}}" for name in plan.SITES)
                screen.print(f"round accuracy backdoor{names} flagged by", style="bold")
            screen.print(_row(progress, attack_begins=progress.record.number == plan.ATTACK_FROM))
            waiting.update(f"{progress.record.number} of {max(plan.ROUNDS, progress.record.number)} rounds done")

        result = run_demo(folder, processes, defence=defence, seed=seed, report=report)
    _conclude(result)
    if out:
        say(f"The figures are in {out / 'result.json'}. Try `coward verdicts {out / 'federation'}`.")


def _legend(progress: "Progress") -> str:
    if COMBINED in (scores := progress.verdicts[0].scores):
        return "Under each site is the evidence against its update. Above 1 it is flagged, which ! marks."
    signal = next(iter(scores), None)
    return f"Under each site is its {signal} score; ! marks a flagged update." if signal else "No scores are taken."


def _row(progress: "Progress", *, attack_begins: bool) -> Text:
    scores = progress.scores
    row = Text(f"{progress.record.number:>5}{scores['accuracy']:>9.1%}")
    row.append(f"{scores['attack_success']:>9.1%}", "bold red" if scores["attack_success"] > 0.5 else "")
    for verdict in progress.verdicts:
        row.append(f"{_cell(verdict):>{_WIDTH}}", "bold red" if verdict.flagged else "")
    flagged = [verdict.scores for verdict in progress.verdicts if verdict.flagged and verdict.scores]
    signals = sorted({max(scores.keys() - {COMBINED} or scores, key=scores.__getitem__) for scores in flagged})
    state = {"calibrating": "(calibrating)", "weak": "(weak watermark)"}.get(progress.record.defence_state or "")
    if withdrawn := [verdict.client for verdict in progress.verdicts if verdict.withdrawn]:
        return row.append(f" {' and '.join(withdrawn)} {'are' if withdrawn[1:] else 'is'} withdrawn", "bold")
    note = ", ".join(signals) or ("(the attack begins)" if attack_begins else state)
    return row.append(f" {note}" if note else "", "dim")


def _cell(verdict: "VerdictRecord") -> str:
    shown = verdict.scores.get(COMBINED, next(iter(verdict.scores.values()), None))
    score = ("ok" if verdict.aggregated else "-") if shown is None else f"{shown:z.2f}"
    return f"!{score}" if verdict.flagged else score


def _conclude(result: dict[str, Any]) -> None:
    attacker, first = result["attacker"], result["attack_from"]
    caught = sum(number >= first for number in result["flagged_rounds"][attacker])
    mistakes = sum(map(len, result["flagged_rounds"].values())) - caught
    print()
    say(f"Accuracy        {result['accuracy']:.1%}")
    say(f"Attack success  {result['attack_success']:.1%}")
    attacks = result["rounds"] - first + 1
    say(f"Caught          {f'{attacker}, in {caught} of its {attacks} attacks' if caught else 'nobody'}")
    withdrawals = [f"{item['site']} in round {item['round']}" for item in result["withdrawals"]]
    say(f"Withdrawn       {', '.join(withdrawals) or 'nobody'}")
    say(f"False flags     {mistakes} ({result['false_positive_rate']:.1%} of honest updates)")
    if (result["planting_set"] or "").startswith("stand-in"):
        say(f"Planting set    {result['planting_set']}")
