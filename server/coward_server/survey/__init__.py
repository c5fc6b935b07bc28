"""The sites' summaries side by side, and where they disagree. It is their word, and no verdict rests on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coward.columns import Column
from coward.io.tables import Table
from coward.io.wording import name_some
from coward.summary import FEWEST, Summary
from coward_server.storage.folder import Folder
from coward_server.survey.columns import column_findings
from coward_server.survey.finding import CLASSES, COLUMN, KINDS, Finding, Summaries
from coward_server.survey.labels import label_findings
from coward_server.survey.summaries import SUMMARY, columns_of, in_words

FINDINGS_SHOWN, SITES_SHOWN, CLASSES_SHOWN = 6, 12, 30


@dataclass(frozen=True)
class Survey:
    findings: list[Finding]
    """Those on labels come first."""
    sites: dict[str, Summary]
    silent: list[str]
    """The sites that have sent no summary."""
    classes: list[str]
    columns: list[Column]

    def table(self) -> Table:
        shown = dict(list(self.sites.items())[:SITES_SHOWN])
        rows = [["examples", *(f"{item.examples:,} or more" for item in shown.values())]]
        for label, name in enumerate(self.classes[:CLASSES_SHOWN]):
            counts = (item.classes[label] if item.classes else None for item in shown.values())
            rows.append([f"class {name}", *(f"{count:,}" if count else f"under {FEWEST}" for count in counts)])
        for place, column in enumerate(self.columns if any(item.columns for item in shown.values()) else ()):
            cells = (in_words(item.columns[place], column) if item.columns else "-" for item in shown.values())
            rows.append([column.name, *cells])
        more = f", the first {SITES_SHOWN} of {len(self.sites)}" * (len(self.sites) > SITES_SHOWN)
        return Table(f"Each site's data{more}", ["", *shown], rows)


def read_survey(folder: Folder) -> Survey:
    sites = {site: SUMMARY.validate_json(content) for site, content in folder.ledger.summaries().items()}
    spec = folder.task_spec() if sites else folder.ledger.task_spec()
    columns, silent = columns_of(spec), sorted(folder.ledger.admitted() - sites.keys())
    return Survey(find(sites, columns, spec.classes), sites, silent, spec.classes, columns)


def find(summaries: Summaries, columns: Sequence[Column], classes: Sequence[str]) -> list[Finding]:
    odd = list(column_findings(summaries, columns))
    found = [
        *label_findings(summaries, columns, classes, {(site, place) for site, place, _ in odd}),
        *(Finding(site, COLUMN, text) for site, _, text in odd),
        *_class_findings(summaries, classes),
    ]
    return sorted(found, key=lambda finding: (KINDS.index(finding.kind), finding.site))


def brief(findings: Sequence[Finding]) -> list[str]:
    more = [f"There are {len(findings) - FINDINGS_SHOWN} more; see `coward survey`."] * (len(findings) > FINDINGS_SHOWN)
    return [finding.text for finding in findings[:FINDINGS_SHOWN]] + more


def _class_findings(summaries: Summaries, classes: Sequence[str]) -> Iterator[Finding]:
    counts = {site: summary.classes for site, summary in summaries.items() if summary.classes}
    holders = [sum(bool(own[label]) for own in counts.values()) for label in range(len(classes))]
    for site, own in counts.items() if len(counts) > 1 else ():
        if alone := [name for name, count, sites in zip(classes, own, holders, strict=True) if count and sites == 1]:
            yield Finding(site, CLASSES, f"Only {site} has {FEWEST} or more examples of {name_some(alone)}.")
        if few := [name for name, count, sites in zip(classes, own, holders, strict=True) if not count and sites > 1]:
            yield Finding(site, CLASSES, f"{site} has fewer than {FEWEST} examples of {name_some(few)}.")
