"""Commands on a federation as a whole."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from coward.io.wording import counted, name_some
from coward_cli.options import Directory, Reason, TaskName, open_folder
from coward_cli.printing import say


def init(
    directory: Directory,
    task: TaskName,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of federation.toml. Repeat for more.")
    ] = None,
    sites_from: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="Share this federation's address, authority and sites.")
    ] = None,
) -> None:
    """Create a federation: its settings, key, certificate and ledger.

    Example: `coward init fed --task cifar10 --set rounds=50 --set training.epochs=1`
    """
    from coward_server.admin.init import create

    other = open_folder(sites_from) if sites_from else None
    folder = create(directory, task, settings or (), sites_from=other)

    from coward.tasks.schema import describe_schema

    root = shlex.quote(str(directory))
    for line in describe_schema(folder.task_spec()):
        say(line)
    say(f"Created a federation for {task}. Its settings are in {folder.settings_file}.")
    if other is None:
        say(f"Next: `coward invite {root} NAME --out NAME.invite` for each site, then `coward serve {root}`.")
        return
    if held := other.ledger.quarantined() & folder.ledger.admitted():
        say(f"In quarantine in {sites_from}, and not in this study: {name_some(held)}.")
    say(f"The invites of {counted(len(folder.ledger.admitted()), 'site')} work for it. Next: `coward serve {root}`.")


def set_(
    directory: Directory,
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE...", help="An empty value restores the default.")],
) -> None:
    """Change settings in federation.toml, beside a running server too.

    Example: `coward set fed rounds=80 training.rate=0.01`
    """
    from coward_server.admin.maintenance import change_settings

    for line in change_settings(open_folder(directory), settings) or ["Nothing changed."]:
        say(line)


def export(
    directory: Directory,
    file: Annotated[Path, typer.Argument(help="The safetensors file to write.", show_default=False)],
    round: Annotated[str, typer.Option(metavar="N|best|last", help="Which round's model.")] = "last",
    adapter: Annotated[bool, typer.Option("--adapter", help="Write a folder that peft loads, for tune=lora.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="The committed tensors, watermark and all.")] = False,
    data: Annotated[
        Path | None, typer.Option(help="Data to measure the model and its watermark on. Default: validation_data.")
    ] = None,
    unhealed: Annotated[bool, typer.Option("--unhealed", help="Even if it has yet to heal from a withdrawal.")] = False,
) -> None:
    """Write the model as safetensors, with its preprocessing, any adapters merged and the watermark trained out.

    Example: `coward export fed model.safetensors`
    """
    from coward_server.admin import export as exporting

    number, notes = exporting.export(
        open_folder(directory),
        file.expanduser(),
        round.strip().lower(),
        raw=raw,
        adapter=adapter,
        data=data,
        unhealed=unhealed,
    )
    say(f"Wrote the model of round {number} to {file}.")
    for note in notes:
        say(note)


def rollback(
    directory: Directory,
    round: Annotated[int, typer.Option(metavar="N", help="The round to go back to.", show_default=False)],
    reason: Reason = "",
) -> None:
    """Go back to an earlier model, keeping the record of what followed. Stop the server first.

    Example: `coward rollback fed --round 12`
    """
    from coward_server.admin.assurance import advise
    from coward_server.admin.maintenance import roll_back

    folder = open_folder(directory)
    rounds = folder.settings().rounds
    roll_back(folder, round, reason)
    last = folder.ledger.last_round()
    say(f"The model is that of round {round} again. The next round is number {last + 1}.")
    if advice := advise(folder):
        say(f"Warning: {advice}")
    if last >= rounds:
        say(f"To train on, raise rounds: `coward set {shlex.quote(str(directory))} rounds={2 * last - round}`.")


def renew(directory: Directory) -> None:
    """Replace the server's certificate. Invites keep working, and a running server takes it up.

    Example: `coward renew fed`
    """
    from coward_server.tls.certificates import Certificates

    folder = open_folder(directory)
    say(f"The new certificate lasts until {Certificates(folder, folder.settings()).renew('by hand'):%Y-%m-%d}.")


def backup(
    directory: Directory,
    target: Annotated[Path, typer.Argument(metavar="COPY", help="A new folder.", show_default=False)],
) -> None:
    """Copy the federation, even while it runs. The copy holds its secrets, and `coward serve` resumes from it.

    Example: `coward backup fed /backups/fed-monday`
    """
    from coward_server.admin.backup import back_up

    say(f"Copied the federation, up to round {back_up(open_folder(directory), target.expanduser())}, to {target}.")
