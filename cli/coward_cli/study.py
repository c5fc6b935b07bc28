"""Commands for a study's first questions: do the sites' data agree, and why was a site left out?"""

from dataclasses import asdict

from coward.io.wording import name_some
from coward_cli.options import Directory, Json, Name, open_folder
from coward_cli.printing import print_json, print_labelled, print_table, say


def survey(directory: Directory, as_json: Json = False) -> None:
    """Set the sites' summaries of their data side by side, and say where they disagree.

    Example: `coward survey fed`, once the sites have run `coward join --check --data DATA --share-statistics`
    """
    from coward_server.survey import read_survey

    found = read_survey(open_folder(directory))
    if as_json:
        print_json(asdict(found) | {"columns": [column.name for column in found.columns]})
        return
    if found.sites:
        table = found.table()
        print_table(table.headings, table.rows)
        print()
    for finding in found.findings:
        say(finding.text)
    if not found.findings:
        say("The summaries show no disagreement." if len(found.sites) > 1 else "It takes two summaries to compare.")
    if found.silent:
        say(f"No summary has come from {name_some(found.silent)}. A site sends one with `join --share-statistics`.")


def explain(directory: Directory, name: Name, as_json: Json = False) -> None:
    """Say what sets a site apart, what innocent causes there are, and what to do next.

    Example: `coward explain fed site-a`
    """
    from coward_server.admin import explain as explaining
    from coward_server.admin.sites import find
    from coward_server.admin.status import read_status

    site = find(folder := open_folder(directory), name)
    found = explaining.explain(folder, read_status(folder), site.name)
    if as_json:
        print_json(asdict(found))
        return
    print_labelled(
        {
            "Standing": f"{found.site} is {found.standing}.",
            "Seen": found.seen + found.inspection,
            "Could be": found.causes,
            "Next": [f"{when}: {command}" for when, command in found.commands.items()] or "Nothing needs doing.",
        }
    )
