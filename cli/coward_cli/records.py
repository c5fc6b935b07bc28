"""Commands that read what a federation has recorded. Each works beside a running server."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from coward.errors import InputError
from coward.io.csv import write_csv
from coward.io.wording import describe_figures
from coward_cli.options import Directory, Json, open_folder
from coward_cli.printing import print_json, print_labelled, print_table, say, styled

if TYPE_CHECKING:
    from coward_server.admin.status import SiteStatus, Status
    from coward_server.storage.ledger.records import VerdictRecord


def status(directory: Directory, as_json: Json = False) -> None:
    """Show where the federation stands, and each site's record.

    Example: `coward status fed --json`
    """
    from coward_server.admin.status import final_table, privacy_table, read_status
    from coward_server.storage.ledger.records import OUTCOMES

    found = read_status(open_folder(directory))
    if as_json:
        print_json(asdict(found))
        return
    for lines in (_answers(found), _summary(found)):
        print_labelled(lines)
        print()
    if not found.sites:
        say("No site is invited yet; see `coward invite --help`.")
        return
    rows = [
        [site.name, styled(site.standing), _link(site, found), site.in_model, *site.outcomes.values()]
        for site in found.sites
    ]
    print_table(["site", "standing", "link", "in model", *OUTCOMES], rows)
    for table in filter(None, (final_table(found.sites), privacy_table(found.sites))):
        print()
        say(table.title)
        print_table(table.headings, table.rows)


def _answers(found: "Status") -> dict[str, str | list[str] | None]:
    done = f"round {found.round} of {max(found.round, found.rounds)} is done"
    if found.finished:
        running = f"no: {done}, and it has {'stopped on a plateau' if found.stopped_early else 'finished'}"
    else:
        running = (
            f"yes: {done}; {found.activity or 'starting'}"
            if found.serving
            else f"no: {done}, and the server is not running"
        )
    return {
        "Running": running,
        "Learning": found.learning,
        "Attention": found.attention or "nobody",
        "Next": found.next or "nothing to do but wait",
    }


def _summary(found: "Status") -> dict[str, str | list[str] | None]:
    from coward_server.survey import brief

    strength = None if found.watermark_strength is None else f"watermark strength {found.watermark_strength:.0%}"
    defence = [found.defence, found.defence_state, strength, "OBSERVING ONLY" if found.observe_only else None]
    rolled_back = f"after a rollback, the model is that of round {found.model_round}" * (
        found.model_round != found.round
    )
    at_sites = describe_figures(found.site_metrics or {"loss": found.held_out_loss})
    measured = describe_figures(found.metrics or {"accuracy": found.accuracy})
    return {
        "Task": found.task
        + (f" with {found.model}" if found.model else "")
        + f", tune {found.tune}" * (found.tune != "full"),
        "Model": "; ".join(
            filter(None, [rolled_back, f"the best round is {found.best_round}" * bool(found.best_round)])
        ),
        "Server": f"{found.address}, {'running' if found.serving else 'not running'}",
        "Waiting": [f"{key} changes {when}" for key, when in found.waiting_settings.items()],
        "Defence": ", ".join(filter(None, defence)),
        "Protection": found.protection if found.round else None,
        "Withdrawal": _withdrawal(found),
        "Planting set": found.planting_set if found.watermark_strength is not None else None,
        "Validation": measured and f"on the server's data, before export: {measured}",
        "At the sites": at_sites
        and [f"their medians in the latest round, each with its own class mix: {at_sites}", *_weakest(found)],
        "Data": brief(found.findings),
    }


def _withdrawal(found: "Status") -> str | None:
    healing = f"the model needs {found.healing} more rounds to heal" if found.healing else None
    fixed = sum(site.in_model - site.withdrawable for site in found.sites)
    since = f", as contributions count from round {found.sums_from}" if found.sums_from > 1 else ""
    lasting = f"{fixed} updates in the model can be taken out only by a rollback{since}" if fixed else None
    return "; ".join(filter(None, [healing, lasting]))


def _weakest(found: "Status") -> list[str]:
    lowest = sorted(found.recall.items(), key=lambda item: item[1])[:3]
    return ["lowest recall: " + ", ".join(f"{name} {recall:.0%}" for name, recall in lowest)] if lowest else []


def _link(site: "SiteStatus", found: "Status") -> str:
    return "connected" if site.connected else "absent" if found.serving and not site.revoked else "-"


def verdicts(
    directory: Directory,
    site: Annotated[str | None, typer.Option("--site", "--client", metavar="NAME", help="Only this site's.")] = None,
    round: Annotated[int | None, typer.Option(metavar="N", help="Only this round's.")] = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with a column for each score.")] = False,
) -> None:
    """List what became of each update, and why.

    Example: `coward verdicts fed --site site-a --csv`
    """
    from coward_server.admin import sites as site_admin

    if as_json and as_csv:
        raise InputError("choose one of --json and --csv")
    folder = open_folder(directory)
    last = folder.ledger.last_round()
    if round is not None and not 1 <= round <= last:
        raise InputError(f"there is no round {round}; rounds count from 1, and {last} are committed")
    found = folder.ledger.verdicts(client=None if site is None else site_admin.find(folder, site).name, round=round)
    if as_json:
        print_json([asdict(verdict) for verdict in found])
    elif as_csv:
        _verdicts_csv(found)
    elif found:
        rows = ([item.round, item.client, styled(item.outcome), item.explained] for item in found)
        print_table(["round", "site", "outcome", "reason"], rows)
    else:
        say("No verdicts yet.")


def _verdicts_csv(found: list["VerdictRecord"]) -> None:
    columns = [
        "round",
        "client",
        "outcome",
        "flagged",
        "aggregated",
        "calibrated",
        "undone",
        "suspected_class",
        "reason",
    ]
    signals = sorted({signal for verdict in found for signal in verdict.scores})
    write_csv(
        sys.stdout,
        columns + [f"{kind}_{signal}" for signal in signals for kind in ("score", "threshold")] + ["withdrawn"],
        (
            [getattr(verdict, column) for column in columns]
            + [values.get(signal) for signal in signals for values in (verdict.scores, verdict.thresholds)]
            + [verdict.withdrawn]
            for verdict in found
        ),
    )


def events(directory: Directory, as_json: Json = False) -> None:
    """List the operator's actions, changes of settings, and rounds that were tried again.

    Example: `coward events fed`
    """
    found = open_folder(directory).ledger.events()
    if as_json:
        print_json([asdict(event) for event in found])
    else:
        rows = ([event.time, event.round, event.action, event.site or "", event.detail] for event in found)
        print_table(["time", "after round", "action", "site", "detail"], rows)


def list_(as_json: Json = False) -> None:
    """List the built-in tasks, attacks, triggers, defences and signals.

    Example: `coward list --json`
    """
    from coward.data_sets import DATA_SETS
    from coward.defence.registry import DEFENCES
    from coward.defences.coward.config import COMBINED, SIGNALS, SIZE
    from coward_lab.attacks import ATTACKS
    from coward_lab.triggers import TRIGGERS

    tables = {
        "tasks": [*DATA_SETS, "table"],
        "attacks": [*ATTACKS],
        "triggers": [*TRIGGERS],
        "defences": [*DEFENCES],
        "signals": [*SIGNALS, COMBINED, SIZE, "retention"],
    }
    if as_json:
        print_json(tables)
    else:
        for kind, names in tables.items():
            say(f"{kind:<10}{', '.join(names)}")
