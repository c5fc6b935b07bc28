"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from coward_server.storage.folder import Folder

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.", show_default=False)]
Name = Annotated[str, typer.Argument(help="The site's name.", show_default=False)]
TaskName = Annotated[
    str,
    typer.Option(
        help="A name from `coward list`, OWNER/NAME on the hub, a torchvision model, or module:attribute.",
        show_default=False,
    ),
]
Reason = Annotated[str, typer.Option(help="Why; it goes in the ledger.", show_default=False)]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def open_folder(directory: Path) -> "Folder":
    from coward_server.storage.folder import Folder

    return Folder.open(directory)
