"""Commands on one site. Each works beside a running server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coward_cli.options import Directory, Name, Reason, open_folder
from coward_cli.printing import say

if TYPE_CHECKING:
    from coward_server.storage.folder import Folder


def invite(
    directory: Directory,
    name: Name,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The invite to write, or - to print it.", show_default=False)
    ],
    replace: Annotated[bool, typer.Option("--replace", help="End the site's earlier invite.")] = False,
) -> None:
    """Admit a site. The one file holds the address, the CA and the site's token, so send it privately.

    Example: `coward invite fed site-a --out site-a.invite`
    """
    from coward_server.admin import sites as site_admin

    folder = open_folder(directory)
    if str(out) == "-":
        site_admin.invite(folder, name, lambda content: print(content.decode(), end="", flush=True), replace=replace)
        return
    made = site_admin.invite_to_file(folder, name, out.expanduser(), replace=replace)
    say(f"Invited {made.name} to {made.address}. Send {out} to that site, privately.")
    if made.address.startswith(("127.", "localhost:", "[::1]")) and len(folder.ledger.sites()) == 1:
        print("That address works on this machine alone. For others, set address before you invite.", file=sys.stderr)


def revoke(directory: Directory, name: Name, reason: Reason = "") -> None:
    """End a site's access, on a running server too.

    Example: `coward revoke fed site-a --reason "left the study"`
    """
    from coward_server.admin import sites as site_admin

    say(
        f"Revoked {name}."
        if site_admin.revoke(open_folder(directory), name, reason)
        else f"{name} was already revoked."
    )


def quarantine(directory: Directory, name: Name, reason: Reason = "") -> None:
    """Keep scoring a site's updates, and aggregate none of them. The site is not told.

    Example: `coward quarantine fed site-a`
    """
    from coward_server.admin import sites as site_admin

    changed = site_admin.quarantine(open_folder(directory), name, reason)
    say(f"{name} is {'now' if changed else 'already'} in quarantine.")


def withdraw(directory: Directory, name: Name, reason: Reason = "") -> None:
    """Quarantine a site, and take all that it has added out of the model. `release` lets it take part again.

    Example: `coward withdraw fed site-a --reason "its labels were tampered with"`
    """
    from coward_server.admin import withdraw as withdrawing

    for line in withdrawing.withdraw(open_folder(directory), name, reason):
        say(line)


def release(directory: Directory, name: Name, reason: Reason = "") -> None:
    """End a site's quarantine. Its earlier flags no longer count towards another.

    Example: `coward release fed site-a`
    """
    from coward_server.admin import sites as site_admin

    changed = site_admin.release(folder := open_folder(directory), name, reason)
    say(f"Released {name} from quarantine." if changed else f"{name} was not in quarantine.")
    _say_if_withdrawing(folder, name)


def trust(directory: Directory, name: Name, reason: Reason) -> None:
    """Take a site back, and from now on record its verdicts without acting on them. `quarantine` or `withdraw` ends it.

    Malformed and absurd updates are still left out.

    Example: `coward trust fed site-a --reason "it sees only referred patients"`
    """
    from coward_server.admin import sites as site_admin

    changed = site_admin.trust(folder := open_folder(directory), name, reason)
    say(f"{name} is {'now' if changed else 'already'} trusted: its updates go into the model even if they are flagged.")
    _say_if_withdrawing(folder, name)


def _say_if_withdrawing(folder: "Folder", name: str) -> None:
    from coward_server.admin import sites as site_admin

    if site_admin.find(folder, name).withdrawing:
        say("The withdrawal that you asked for still happens. The site takes part again from the round after it.")
