"""The command that makes a page."""

from pathlib import Path
from typing import Annotated

import typer

from coward.errors import InputError
from coward_cli.options import open_folder
from coward_cli.printing import progress, say


def report(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A federation, several, or results.", show_default=False)
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: report.html in DIR.")] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Make a page to hand to this site.")] = None,
) -> None:
    """Make one self-contained HTML page, from a federation, from several side by side, or from experiments.

    Example: `coward report fed --site site-a --out site-a.html`
    """
    from coward_server.storage.folder import Folder

    directory, are_several = directories[0].expanduser(), len(directories) > 1
    if not directory.is_dir():
        raise InputError(f"{directory}: no such folder")
    file = (
        out.expanduser()
        if out
        else directory / ("studies.html" if are_several else "site-report.html" if site else "report.html")
    )
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the page's name must end in .html, unlike {file}")
    if are_several:
        if site is not None:
            raise InputError("--site makes a page from one federation")
        from coward_server.admin.report.studies import report_studies

        report_studies({str(path): open_folder(path) for path in directories}, file)
        say(f"Wrote {file}.")
        return
    if (directory / "federation").is_dir() and Folder(directory / "federation").ledger.file.exists():  # the demo's
        directory /= "federation"
    if site is not None or Folder(directory).ledger.file.exists():
        from coward_server.admin.report.federation import report_federation, report_site

        folder = open_folder(directory)
        report_federation(folder, file) if site is None else report_site(folder, site, file)
        say(f"Wrote {file}.")
        return

    from coward_lab.report.runs import find_results

    results = find_results(directory)

    from coward_lab.report.experiments import report_experiments

    with progress("charts", len(results)) as advance:
        report_experiments(results, file, advance)
    say(f"Wrote {file} and {file.with_suffix('.csv')}.")
