"""Waiting for enough sites, and choosing among them."""

import logging
import time
from collections.abc import Callable, Collection

from coward.io.wording import name_some
from coward.training.sampling import choose_sites
from coward_server.config.in_force import InForce
from coward_server.config.settings import GATHERING
from coward_server.rounds.best import last_round
from coward_server.rounds.client_manager import ClientManager
from coward_server.storage.ledger import Ledger

log = logging.getLogger(__name__)

REMINDER_SECONDS = 60
INVITING_SECONDS = 5  # since the latest invite, in which the operator may be making the next


class CalledOff(Exception):
    """The operator has changed the settings, and the round that is waiting is now past the last."""


class Selection:
    def __init__(self, ledger: Ledger, in_force: InForce, clients: ClientManager) -> None:
        self._ledger = ledger
        self._in_force = in_force
        self._clients = clients
        self._said = ("", 0.0)

    def choose(
        self, number: int, attempt: int = 0, have: Collection[str] = (), resting: Callable[[], Collection[str]] = tuple
    ) -> set[str]:
        """The sites to ask, beside those in `have`, whose uploads the round already holds, and none that is `resting`.

        Waits for `clients_per_round`. A quorum will do once all who are invited are there, or after `gather_seconds`.
        """
        clients, start = self._clients, time.monotonic()
        while True:
            self.check_due(number)
            settings, passed_over = self._in_force.settings, {*have, *resting()}
            wanted = settings.clients_per_round - len(have)
            admitted = self._ledger.admitted() - (clients.declining() - clients.connected())
            ready = ((connected := clients.connected()) & admitted) - passed_over
            is_everyone = admitted <= ready | passed_over and self._ledger.seconds_since_invite() > INVITING_SECONDS
            gathered = is_everyone or time.monotonic() - start >= settings.gather_seconds
            if len(ready) >= wanted or (gathered and len(ready) + len(have) >= settings.needed):
                return choose_sites(ready, wanted, seed=settings.seed, number=number, attempt=attempt)
            self._explain(number, ready | set(have), admitted, gathered, passed_over - set(have))
            clients.wait(lambda: clients.connected() != connected, 0.25)

    def check_due(self, number: int) -> None:
        """Takes up the settings that apply at once. Raises `CalledOff`."""
        if self._in_force.refresh(GATHERING) and number > last_round(self._ledger, self._in_force.settings):
            raise CalledOff

    def _explain(self, number: int, present: set[str], admitted: set[str], gathered: bool, resting: set[str]) -> None:
        settings = self._in_force.settings
        expected = max(settings.needed, min(settings.clients_per_round, len(admitted)))
        goal = f"a quorum of {settings.needed}" if gathered else f"{expected} sites"
        text = f"round {number}: waiting for {goal}, with {len(present)} here"
        if absent := admitted - present - resting:
            text += f"; absent: {name_some(absent)}"
        if declining := self._clients.declining() - admitted:
            text += f"; sitting this study out: {name_some(declining)}"
        if resting:
            text += f"; not asking {name_some(resting)} again until the recipe changes or the site reconnects"
        elif len(admitted) < settings.needed:
            text += "; admit more with `coward invite`"
        elif not absent:
            text = f"round {number}: all {len(present)} sites are here; starting unless another is invited just now"
        self._clients.doing = text
        said, when = self._said
        if time.monotonic() - when >= (REMINDER_SECONDS if text == said else 2):
            log.info("%s", text)
            self._said = (text, time.monotonic())
