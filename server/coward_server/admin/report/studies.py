"""Several studies on one page: the settings in which they differ, and each site's figures."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from coward.io.pages import write_page
from coward.io.tables import Table
from coward_proto import MODELS, SHARED
from coward_server.admin.report.conclusion import conclude
from coward_server.admin.report.federation import PAGES
from coward_server.admin.status import SiteStatus, Status, read_status
from coward_server.storage.folder import Folder


def report_studies(folders: Mapping[str, Folder], file: Path) -> None:
    """`folders` are by the names that the page is to show."""
    found = {name: read_status(folder) for name, folder in folders.items()}
    verdicts = [
        conclude(folder.ledger, found[name], folder.ledger.events()).verdict for name, folder in folders.items()
    ]
    overview = [
        ["conclusion", *verdicts],
        ["rounds", *(f"{status.round} of {max(status.round, status.rounds)}" for status in found.values())],
        ["learning", *(status.learning for status in found.values())],
    ]
    settings = [folder.settings().flat() for folder in folders.values()]
    differing = [
        [
            key,
            *(
                "-" if (value := own.get(key)) is None else value if isinstance(value, str) else json.dumps(value)
                for own in settings
            ),
        ]
        for key in {key: None for own in settings for key in own}
        if any(own.get(key) != settings[0].get(key) for own in settings)
    ]
    tables = [
        Table("The studies", ["", *folders], overview),
        Table("The settings that differ", ["", *folders], differing),
    ]
    for model in MODELS:
        title = f"{model.capitalize()}: accuracy on each site's held-out examples, with its 95% interval"
        tables.append(_by_site(title, found, partial(_figure, model=model)))
    tables.append(_by_site("Standing", found, lambda site: f"{site.standing}, {site.in_model} updates in the model"))
    tables.append(_by_site("Privacy spent, as each site last claimed it", found, lambda site: str(site.privacy or "")))
    write_page(file, PAGES / "studies.html", names=list(folders), tables=[table for table in tables if table.rows])


def _by_site(title: str, studies: Mapping[str, Status], cell: Callable[[SiteStatus], str]) -> Table:
    cells = [{site.name: cell(site) for site in status.sites} for status in studies.values()]
    names = {name: None for own in cells for name, text in own.items() if text}
    return Table(title, ["site", *studies], [[name, *(own.get(name) or "-" for own in cells)] for name in names])


def _figure(site: SiteStatus, model: str) -> str:
    """A study that is not over has only the latest round's."""
    if model in site.final:
        return site.final[model].brief
    latest = site.reported if model == SHARED else None
    return (
        f"{latest.metrics['accuracy']:.1%} in round {latest.round}" if latest and "accuracy" in latest.metrics else ""
    )
