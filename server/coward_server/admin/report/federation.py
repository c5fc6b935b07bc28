"""The report on a federation: for its operator or an auditor, or for one of its sites."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median

from coward.io.pages import Table, write_page
from coward.io.pictures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Axes, picture
from coward_server.admin import sites as site_admin
from coward_server.admin.report.conclusion import class_name, conclude
from coward_server.admin.status import SiteStatus, read_status
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OUTCOMES, Event, RoundRecord, VerdictRecord

PAGES = Path(__file__).with_name("pages")
CHARTED_SITES = 40
COLOURS = dict(zip(OUTCOMES, (BLUE, RED, ORANGE, PURPLE, GREY, GREEN), strict=True))
# Scores, thresholds and the names of signals would show an attacker what to turn down.
_TOLD_TO_A_SITE = {
    "accepted": "The update passed inspection.",
    "flagged": "The update did not look like ordinary training.",
    "quarantined": "The site was in quarantine, so the update was not used.",
}


def report_federation(folder: Folder, file: Path) -> None:
    status, ledger = read_status(folder), folder.ledger
    # In short reads, beside which rounds go on. What those add is left out.
    rounds, events = ledger.rounds(after=0)[: status.round], ledger.events()
    verdicts = [verdict for verdict in ledger.verdicts() if verdict.round <= status.round]
    by_site = defaultdict(list)
    for verdict in verdicts:
        by_site[verdict.client].append(verdict)
    sites = sorted(status.sites, key=lambda site: -site.outcomes["flagged"] - site.outcomes["quarantined"])
    charted = {site.name: by_site[site.name] for site in sites[:CHARTED_SITES] if by_site[site.name]}
    classes = ledger.task_spec().classes
    write_page(
        file,
        PAGES / "federation.html",
        status=status,
        conclusion=conclude(ledger, status, events),
        learning=picture([partial(_learning, rounds)], size=(11, 2.2)) if rounds else None,
        timeline=picture([partial(_timeline, charted)], size=(11, 1 + len(charted) / 5)) if charted else None,
        uncharted=sum(bool(items) for items in by_site.values()) - len(charted),
        scores={name: chart for name, items in charted.items() if (chart := _scores(items))},
        sites=_sites(sites),
        loss=picture([partial(_loss, losses)], size=(11, 2.2)) if (losses := ledger.losses()) else None,
        recall=Table(
            "Median recall at the sites",
            ["class", "recall"],
            [[name, f"{value:.1%}"] for name, value in status.recall.items()],
        ),
        findings=Table(
            "Every update that was flagged or refused",
            ["round", "site", "outcome", "suspected class", "reason"],
            [_finding(verdict, classes) for verdict in verdicts if verdict.flagged or verdict.outcome == "refused"],
        ),
        events=_events(events),
    )


def report_site(folder: Folder, name: str, file: Path) -> None:
    """Nothing about other sites, and nothing that helps evasion."""
    name = site_admin.find(folder, name).name
    verdicts = folder.ledger.verdicts(client=name)
    in_model = folder.ledger.rounds_in_model(name)
    rows = [
        [
            str(item.round),
            item.outcome,
            "yes" if item.round in in_model else "no",
            _TOLD_TO_A_SITE.get(item.outcome, item.reason),
        ]
        for item in verdicts
    ]
    actions = [[event.time, str(event.round), event.action] for event in folder.ledger.events() if event.site == name]
    write_page(
        file,
        PAGES / "site.html",
        name=name,
        counts=Counter(item.outcome for item in verdicts),
        tables=[
            Table("Updates", ["round", "outcome", "in the model", "reason"], rows),
            Table("Actions", ["time", "after round", "action"], actions),
        ],
    )


def _sites(sites: Sequence[SiteStatus]) -> Table:
    rows = [[site.name, site.standing, str(site.in_model), *map(str, site.outcomes.values())] for site in sites]
    return Table("Sites, the most flagged first", ["site", "standing", "updates in the model", *OUTCOMES], rows)


def _finding(verdict: VerdictRecord, classes: Sequence[str]) -> list[str]:
    suspected = "" if verdict.suspected_class is None else class_name(classes, verdict.suspected_class)
    return [str(verdict.round), verdict.client, verdict.outcome, suspected, verdict.explained]


def _events(events: Sequence[Event]) -> Table:
    rows = [[event.time, str(event.round), event.action, event.site or "", event.detail] for event in events]
    return Table("Actions and changes of settings", ["time", "after round", "action", "site", "detail"], rows)


def _learning(rounds: Sequence[RoundRecord], axes: Axes) -> None:
    for column, colour in (("accuracy", BLUE), ("watermark_strength", GREEN)):
        points = {item.number: getattr(item, column) for item in rounds if getattr(item, column) is not None}
        axes.plot(list(points), list(points.values()), ".-", color=colour, label=column.replace("_", " "))
    axes.set(xlabel="round", ylim=(0, 1.02))
    axes.locator_params("x", integer=True)
    axes.legend(loc="lower right")


def _loss(losses: Sequence[tuple[int, float]], axes: Axes) -> None:
    medians = {number: median(loss for _, loss in items) for number, items in groupby(losses, lambda item: item[0])}
    axes.plot(list(medians), list(medians.values()), ".-", color=BLUE)
    axes.set(xlabel="round", ylabel="median held-out loss at the sites")
    axes.locator_params("x", integer=True)


def _timeline(sites: dict[str, list[VerdictRecord]], axes: Axes) -> None:
    for outcome, colour in COLOURS.items():
        points = [
            (item.round, row) for row, items in enumerate(sites.values()) for item in items if item.outcome == outcome
        ]
        marker = "." if outcome == "accepted" else "s"
        axes.scatter([x for x, _ in points], [y for _, y in points], color=colour, marker=marker, label=outcome)
    taken = [(item.round, row) for row, items in enumerate(sites.values()) for item in items if item.withdrawn]
    axes.scatter([x for x, _ in taken], [y for _, y in taken], color="black", marker="x", s=90, label="withdrawn")
    axes.set_yticks(range(len(sites)), list(sites))
    axes.set(xlabel="round", ylim=(len(sites) - 0.5, -0.5))
    axes.locator_params("x", integer=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(COLOURS) + 1)


def _scores(verdicts: Sequence[VerdictRecord]) -> str | None:
    signals = sorted({signal for verdict in verdicts for signal in verdict.scores})
    return picture([partial(_signal, verdicts, signal) for signal in signals], size=(5.5, 1.8)) if signals else None


def _signal(verdicts: Sequence[VerdictRecord], signal: str, axes: Axes) -> None:
    scored = [item for item in verdicts if signal in item.scores]
    limits = {item.round: item.thresholds[signal] for item in scored if signal in item.thresholds}
    axes.plot(list(limits), list(limits.values()), color=GREY, linestyle="--", label="threshold")
    colours = [RED if item.flagged else BLUE for item in scored]
    axes.scatter([item.round for item in scored], [item.scores[signal] for item in scored], c=colours, s=12)
    axes.set(xlabel="round", ylabel=signal)
    axes.locator_params("x", integer=True)
    axes.legend()
