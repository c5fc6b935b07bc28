"""`coward join`, from one study to the next."""

import logging
from contextlib import suppress
from pathlib import Path

from coward.errors import InputError
from coward_client.federation import Federation, connect, read_invite
from coward_client.link import AnotherStudy
from coward_client.site import Site, read_data
from coward_client.state import privacy_file
from coward_client.trainer import Trainer

log = logging.getLogger(__name__)


def take_part(invite: Path, site: Site, *, retry_seconds: float, save: Path | None, stay: bool) -> None:
    """A site that will `stay` goes on to each later study that its data and its limits fit, and sits the others out."""
    _check_budget(invite, site)
    is_first = True
    while True:
        with (
            connect(
                invite, retry_seconds=retry_seconds, save=save, stay=stay, collect=bool(site.save_own)
            ) as federation,
            suppress(*[AnotherStudy] * stay),
        ):
            if federation.finished and not (save or site.save_own or stay or site.share_statistics):
                log.info("the federation has finished")
                return
            try:
                _trainer(federation, site).run()
                return
            except InputError as error:
                if is_first:
                    raise
                log.warning("sitting this study out: %s", error)
            federation.sit_out(site.heartbeat_file.touch if site.heartbeat_file else None)
        log.info("the server now runs another study")
        is_first = False


def check_data(invite: Path, site: Site, *, retry_seconds: float) -> None:
    """Reads the data, and sends its summary if the site consents. It spends no privacy."""
    if site.share_statistics:
        _check_budget(invite, site)
    with connect(invite, retry_seconds=retry_seconds) as federation:
        data = read_data(federation, site, task := site.build_task(federation))
    if site.budget:
        from coward.privacy.training import check_private

        check_private(task.network(site.device, at_site=True), data.train)


def _trainer(federation: Federation, site: Site) -> Trainer:
    if site.budget is None:
        return Trainer(federation, site)
    from coward_client.private_trainer import PrivateTrainer

    return PrivateTrainer(federation, site, site.budget)


def _check_budget(invite: Path, site: Site) -> None:
    """A flag that is forgotten at a restart must not undo all that the noise has protected."""
    if site.budget is None and (file := privacy_file(read_invite(invite))).exists():
        raise InputError(
            f"this site has trained under a privacy budget; give --epsilon again, or remove {file} to give that up"
        )
