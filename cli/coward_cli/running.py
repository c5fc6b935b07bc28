"""The two long-running commands: the server, and a site."""

import logging
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from coward.errors import InputError
from coward.io.progress import showing
from coward_cli.options import Device, Directory
from coward_cli.printing import say

if TYPE_CHECKING:
    from coward.privacy.budget import Budget

log = logging.getLogger(__name__)


def serve(
    directory: Directory,
    stay: Annotated[
        bool, typer.Option("--stay", help="After the last round, keep answering sites and Prometheus.")
    ] = False,
) -> None:
    """Run the rounds, or resume them. Exits 0 after the last.

    Example: `coward serve fed`
    """
    from coward_server import app

    signal.signal(signal.SIGTERM, _stop)
    app.serve(directory, stay=stay)


def _stop(number: int, frame: object) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    log.info("stopping; the same command resumes")
    sys.exit(0)


def join(
    file: Annotated[Path, typer.Argument(help="The site's invite.", show_default=False)],
    data: Annotated[
        Path | None,
        typer.Option(help="Class folders, a CSV, an .npz, or a set's official files. Default: download the set."),
    ] = None,
    task: Annotated[str | None, typer.Option(help="module:attribute, for a task that is not built in.")] = None,
    device: Device = "auto",
    shard: Annotated[str, typer.Option(metavar="I/N", help="Train on part I of N equal parts of the data.")] = "1/1",
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Processor threads. Default: one a core.")
    ] = None,
    max_epochs: Annotated[int | None, typer.Option(min=1, help="Train no longer, whatever the recipe asks.")] = None,
    max_memory_gb: Annotated[
        float | None, typer.Option(min=0.1, help="Take the recipe's batches in parts that fit in this.")
    ] = None,
    workers: Annotated[int, typer.Option(min=0, max=64, help="Threads that read images ahead of training.")] = 0,
    stay: Annotated[
        bool, typer.Option("--stay", help="After the last round, wait for more rounds or another study.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="Makes the order of batches repeatable.")] = None,
    retry_seconds: Annotated[
        float | None, typer.Option(min=0, help="How long to try for an absent server. Default: 600, or 0 with --check.")
    ] = None,
    heartbeat_file: Annotated[Path | None, typer.Option(help="Touched whenever the server is heard from.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the clean final model here.")] = None,
    save_own: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the final model here, adapted to this site's data.")
    ] = None,
    hold_out: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Set this share aside, if the data has no held-out part.")
    ] = None,
    share_statistics: Annotated[
        bool, typer.Option("--share-statistics", help="Send a summary of the data, for `coward survey`.")
    ] = False,
    epsilon: Annotated[
        float | None, typer.Option(help="Train with differential privacy, and spend no more than this in all.")
    ] = None,
    delta: Annotated[float | None, typer.Option(help="Goes with --epsilon. Default: 0.00001.")] = None,
    evaluate: Annotated[
        bool, typer.Option(help="Report loss and recall on the data's held-out part, if it has one.")
    ] = True,
    check: Annotated[
        bool, typer.Option("--check", help="Test the path to the server and any --data, and train nothing.")
    ] = False,
) -> None:
    """Train as one site, by the server's recipe. Exits 0 when the federation ends.

    Example: `coward join site-a.invite --data images/`
    """
    from coward_client.check import check_path
    from coward_client.federation import read_invite
    from coward_client.link import RETRY_SECONDS

    # What can be found wrong without the server is found now, and not after a wait for it.
    read_invite(file)
    if data is not None and not data.expanduser().exists():
        raise InputError(f"{data}: no such file or folder")
    if check:
        for line in check_path(file, retry_seconds=retry_seconds or 0):
            say(line)
        if not (data or share_statistics):
            return

    import torch

    from coward.data import Shard
    from coward_client.joining import check_data, take_part
    from coward_client.limits import Limits
    from coward_client.site import Site

    site = Site(
        data=data,
        shard=Shard.parse(shard),
        task=task,
        device=device,
        seed=seed,
        heartbeat_file=heartbeat_file,
        evaluate=evaluate,
        limits=Limits(epochs=max_epochs, memory_gb=max_memory_gb),
        workers=workers,
        hold_out=hold_out,
        save_own=save_own,
        share_statistics=share_statistics,
        budget=_budget(epsilon, delta),
    )
    if save and save_own and save.expanduser().resolve() == save_own.expanduser().resolve():
        raise InputError("--save and --save-own write different models; give each a file of its own")
    if threads:
        torch.set_num_threads(threads)
    patience = RETRY_SECONDS if retry_seconds is None else retry_seconds
    with showing():
        if check:
            check_data(file, site, retry_seconds=patience)
            say("The data fits the federation's task." + " Its summary was sent." * share_statistics)
        else:
            take_part(file, site, retry_seconds=patience, save=save, stay=stay)


def _budget(epsilon: float | None, delta: float | None) -> "Budget | None":
    if epsilon is None:
        if delta is not None:
            raise InputError("--delta goes with --epsilon")
        return None
    from coward.privacy.budget import DEFAULT_DELTA, Budget

    return Budget(epsilon, DEFAULT_DELTA if delta is None else delta)
