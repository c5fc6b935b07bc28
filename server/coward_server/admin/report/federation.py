"""The report on a federation: for its operator or an auditor, or for one of its sites."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from coward.io.pages import write_page
from coward.io.tables import Table
from coward_server.admin import sites as site_admin
from coward_server.admin.explain import class_name, explain
from coward_server.admin.report import charts
from coward_server.admin.report.conclusion import conclude
from coward_server.admin.status import SiteStatus, final_table, privacy_table, read_status
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OUTCOMES, Event, VerdictRecord
from coward_server.survey import read_survey

PAGES = Path(__file__).with_name("pages")
CHARTED_SITES = 40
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
    puzzling = [
        site.name
        for site in sites
        if site.outcomes["flagged"] or site.standing != "taking part" or site.name in status.mislabelled
    ]
    write_page(
        file,
        PAGES / "federation.html",
        status=status,
        conclusion=conclude(ledger, status, events),
        final=final_table(status.sites),
        privacy=privacy_table(status.sites),
        survey=read_survey(folder),
        explanations=[explain(folder, status, name) for name in puzzling[:CHARTED_SITES]],
        learning=charts.learning(rounds[max(0, ledger.measured_since() - 1) :], ledger.losses(), rounds),
        timeline=charts.timeline(charted) if charted else None,
        uncharted=sum(bool(items) for items in by_site.values()) - len(charted),
        scores={name: chart for name, items in charted.items() if (chart := charts.scores(items))},
        sites=_sites(sites),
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
    verdicts, status = folder.ledger.verdicts(client=name), read_status(folder)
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
        explanation=explain(folder, status, name),
        final=final_table([status.site(name)]),
        tables=[
            *filter(None, [privacy_table([status.site(name)])]),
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
