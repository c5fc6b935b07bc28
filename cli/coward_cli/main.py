"""The table of commands, and how each kind of failure ends."""

import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import click
import typer

from coward.errors import CowardError, InputError
from coward_cli import check, demo, federation, models, records, report, running, simulate, sites, study
from coward_cli.printing import JsonFormatter, PlainFormatter, StandardError, plain

COMMANDS = {
    "Run": [demo.demo, check.check, federation.init, running.serve, running.join, simulate.simulate],
    "Sites": [sites.invite, sites.revoke, sites.quarantine, sites.withdraw, sites.release, sites.trust],
    "Look": [
        records.status,
        study.survey,
        study.explain,
        records.verdicts,
        records.events,
        report.report,
        records.list_,
    ],
    "Use": [federation.export, models.predict, models.evaluate],
    "Maintain": [federation.rollback, federation.set_, federation.renew, federation.backup],
}
_WRONG_PATH = (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError)

_log = StandardError()
app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode="markdown")
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)  # type: ignore[type-var]


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    json_logs: Annotated[bool, typer.Option("--json-logs", envvar="COWARD_JSON_LOGS", help="Log JSON lines.")] = False,
) -> None:
    """Federated learning that keeps backdoors out of the shared model. Try `coward demo` first."""
    if json_logs:
        _log.setFormatter(JsonFormatter())
    if show_version or context.invoked_subcommand is None:
        print(f"coward {version('coward-fl')}" if show_version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    # Sites often share a machine, where torch's threads would otherwise spin while they wait for each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    _log.setFormatter(PlainFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[_log])
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        sys.exit(app(prog_name="coward", standalone_mode=False))
    except click.UsageError as error:
        _fail(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'coward'} --help`.", 2)
    except CowardError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:80]!r} is not UTF-8 text; type it again, in a terminal that is set to UTF-8", 2)
    except OSError as error:
        place = f"{error.filename2 or error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", 2 if isinstance(error, _WRONG_PATH) else 1)


def _fail(message: str, status: int) -> NoReturn:
    if isinstance(_log.formatter, JsonFormatter):
        logging.getLogger(__name__).error("%s", message)
    else:
        print(f"error: {plain(message)}", file=sys.stderr)
    sys.exit(status)
