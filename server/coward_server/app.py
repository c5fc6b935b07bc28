"""`coward serve`: takes the folder, opens the ports, and runs the rounds."""

import gc
import logging
import resource
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from coward.defence.registry import DOWNLOADING
from coward.errors import CowardError
from coward_server.admin.siblings import share_sites
from coward_server.config import toml
from coward_server.config.in_force import InForce
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.ending import ending, finish
from coward_server.storage.folder import Folder

log = logging.getLogger(__name__)


def serve(root: str | Path, *, stay: bool = False) -> None:
    """Returns after the last round. With `stay`, it goes on answering sites and Prometheus until it is stopped."""
    folder = Folder.open(root)
    settings = folder.settings()
    toml.check_usable(settings, folder.root)
    if busy := next((sibling for sibling in share_sites(folder) if sibling.is_held()), None):
        raise CowardError(f"{busy.root} shares this study's sites, and is being served; stop that server first")
    with folder.held(), ExitStack() as stack:
        folder.ledger.set_fact("activity", {"doing": "starting"})
        in_force = InForce(folder, settings)
        folder.clear_spool()
        _allow_connections()

        # These import torch, which a wrong setting or a second server should not have to wait for.
        from coward_server.metrics import Meter
        from coward_server.rounds.commit import Committer
        from coward_server.rounds.driver import Driver
        from coward_server.rounds.inspector import Inspector
        from coward_server.transport.description import describe
        from coward_server.transport.server import GrpcServer, bind_error

        inspector, clients, meter = Inspector(folder, settings), ClientManager(settings.rounds), Meter()
        if settings.planting_data or settings.defence not in DOWNLOADING:  # a slow host must not keep the ports shut
            clients.condition = inspector.defence.condition
        try:
            stack.enter_context(meter.exporting(folder.ledger, in_force, clients))
        except OSError as error:
            raise bind_error("metrics_address", settings.metrics_address, error) from error
        committer = Committer(folder, lambda: in_force.settings, inspector)
        if committer.is_finished():
            committer.withdraw()
        if committer.is_finished():
            clients.finish(ending(folder.ledger, settings))
        offer = describe(folder, inspector.state, inspector.base_sha256)
        stack.enter_context(GrpcServer(folder, settings, offer, clients, meter).running())
        log.info(
            "listening on %s; sites dial %s; metrics on %s", settings.bind, settings.address, settings.metrics_address
        )
        if settings.observe_only:
            log.warning("observe_only is on: flagged updates are aggregated too")
        clients.condition, scoring = inspector.defence.condition, stack.enter_context(inspector.scoring())
        gc.freeze()  # or each full collection stalls every site for half a second, walking what torch imported
        stack.callback(gc.unfreeze)

        while True:
            Driver(folder, in_force, inspector, committer, clients, meter).run(scoring)
            finish(folder.ledger, in_force.settings, clients)
            while stay and committer.is_finished() and not folder.ledger.withdrawing():
                time.sleep(0.5)
                if in_force.refresh() and committer.is_finished():
                    clients.finish(ending(folder.ledger, in_force.settings))
            committer.withdraw()
            if not stay:
                return
            if not committer.is_finished():
                clients.reopen()


def _allow_connections() -> None:
    """Each site holds a socket, and a shell's usual limit of 1,024 open files would stop a large federation."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # macOS reports a hard limit that it will not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
