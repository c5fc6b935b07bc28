"""The end of a run: what the sites are told, and how long the server waits for them."""

import json
import logging
import time
from dataclasses import asdict

from coward.io.wording import name_some
from coward_proto import federation_pb2 as pb
from coward_server.config.settings import Settings
from coward_server.rounds.client_manager import ClientManager
from coward_server.storage.ledger import Ledger

log = logging.getLogger(__name__)


def ending(ledger: Ledger, settings: Settings) -> pb.Ending:
    head = ledger.head()
    bias, offsets = next(iter(head.class_offsets.items()), ("", []))
    return pb.Ending(
        round=head.number,
        config_json=json.dumps(asdict(settings.training), default=str),
        rounds=min(settings.rounds, ledger.last_round()),
        compare=settings.compare,
        prior_bias=bias,
        class_offsets=offsets,
    )


def finish(ledger: Ledger, settings: Settings, clients: ClientManager) -> None:
    """Lingers for sites that are between two connections, and then waits for those at work on the final model.

    They get a round's deadline. Under `compare` they get that for each round, as they train for as long again.
    """
    clients.doing = "finished"
    clients.finish(told := ending(ledger, settings))
    if (last := ledger.last_round()) < settings.rounds:
        plateau = "stopped after round %d, with no new best in %d rounds; `coward export --round best` writes that"
        log.info(plateau, last, settings.patience)
    else:
        log.info("finished after round %d; `coward export` writes the model, and a higher rounds setting goes on", last)
    admitted, latest = ledger.admitted(), {verdict.client for verdict in ledger.verdicts(round=last)}
    clients.wait(lambda: not clients.untold(latest) & admitted, settings.linger_seconds)
    end, said = time.monotonic() + settings.deadline_seconds * (1 + settings.compare * told.rounds), False
    while (busy := clients.concluding() & ledger.admitted()) and time.monotonic() < end:
        clients.doing = f"finished; waiting for {name_some(busy)} to take and measure the final model"
        if not clients.wait(lambda: not clients.concluding() & busy, 1) and not said:
            log.info("%s", clients.doing)
            said = True
    clients.doing = "finished"
