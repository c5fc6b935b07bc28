"""One round's sites, as the round code sees them: reached over the network, under a deadline and a quorum."""

import hashlib
import json
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from coward.defence import Roster
from coward.errors import InputError
from coward.io import atomic
from coward.io.wording import name_some
from coward.rounds import Returns
from coward.states import State, StateView, nest, storage
from coward_server.config.in_force import InForce
from coward_server.rounds.client_manager import ClientManager
from coward_server.rounds.inspector import Inspector
from coward_server.rounds.selection import Selection
from coward_server.rounds.uploads import RoundUploads, Upload
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OpenRound

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 30
MOST_STRIKES = 3
QUARANTINE_GRACE_SECONDS = 2  # its update cannot count, and is waited for only so that it is scored if it is prompt


class RemoteSites:
    collection: RoundUploads
    """Complete once `exchange` has ended."""

    def __init__(
        self, folder: Folder, in_force: InForce, clients: ClientManager, inspector: Inspector, number: int
    ) -> None:
        self._ledger = folder.ledger
        self._in_force, self._settings = in_force, in_force.settings
        self._clients = clients
        self._defence, self._state, self._base = inspector.defence, inspector.state, inspector.base_sha256
        self._number, self._prior_bias = number, inspector.network.prior_bias
        self._broadcast_file = folder.open_round / "broadcast.safetensors"
        self._guard_file = folder.open_round / "guard.safetensors"
        self._head_file = Checkpoints(folder).head_file()
        self._selection = Selection(folder.ledger, in_force, clients)
        self._opened = self._resume()
        self._first = set(self._opened.sites) if self._opened else self._selection.choose(number)
        self._selection.check_due(number)
        in_force.refresh()
        self._settings = in_force.settings
        self._refused = Counter[str]()
        self.quarantined: set[str] = set()
        self.withdrawing: set[str] = set()
        clients.doing = f"round {number}: planting"

    def exchange(self, broadcast: State) -> Iterator[tuple[str, StateView]]:
        clients, sites = self._clients, self._first
        opened = self._opened or self._store(broadcast)
        self.collection = collection = RoundUploads(
            number=self._number,
            broadcast_file=self._broadcast_file,
            digest=opened.broadcast_sha256,
            config_json=self._config(),
            compact=self._settings.update_bits == 16,
            base=self._base or "",
            prior_bias=self._prior_bias or "",
        )
        scored: dict[str, Upload] = {}
        while True:
            settings = self._in_force.settings
            clients.assign(collection, sites, settings.deadline_seconds)
            clients.keep_only(self._ledger.admitted())
            yield from self._arrivals(scored)
            admitted = self._ledger.admitted()
            with clients.locked():
                collection.keep_only(admitted)
                have, refusals = set(collection.uploads), dict(collection.refusals)
                if len(have) >= settings.needed:
                    clients.close()
                    break
            sites = self._try_again(have, refusals, sites)
            self._ledger.set_open_round(replace(opened, sites=sorted(collection.chosen | sites)))
        clients.doing = f"round {self._number}: inspecting"
        yield from self._unscored(scored)

    def returns(self) -> Returns:
        uploads = self.collection.uploads
        sites = self._ledger.sites()
        self.withdrawing = {name for name, site in sites.items() if site.withdrawing}
        self.quarantined = {name for name, site in sites.items() if site.quarantined} | self.withdrawing
        present = (self._clients.connected() & self._ledger.admitted()) | uploads.keys()
        roster = Roster(present - self.quarantined, {name for name, site in sites.items() if site.trusted})
        states = storage.StateFiles({site: upload.file for site, upload in uploads.items()})
        weights = {site: self._weight(upload) for site, upload in uploads.items()}
        return Returns(states, weights, self.quarantined, self.withdrawing, roster)

    def _arrivals(self, scored: dict[str, Upload]) -> Iterator[tuple[str, StateView]]:
        """Until every site has answered, or the deadline. Scoring stops at the deadline too, so that it is kept."""
        collection, clients, end = self.collection, self._clients, math.inf
        while (left := min(end, collection.deadline) - time.monotonic()) > 0:
            self._selection.check_due(self._number)
            quarantined = self._ledger.quarantined()
            with clients.locked():
                if not collection.awaited:
                    return
                if collection.awaited <= quarantined and len(collection.uploads) >= self._in_force.settings.needed:
                    end = min(end, time.monotonic() + QUARANTINE_GRACE_SECONDS)
                clients.doing = f"round {self._number}: waiting for the updates of {name_some(collection.awaited)}"
                clients.wait(lambda: not collection.awaited or self._next(scored), min(left, 0.5))
                site = self._next(scored)
                upload = collection.uploads[site] if site else None
            if site and upload:
                scored[site] = upload
                yield site, load_file(upload.file)

    def _unscored(self, scored: dict[str, Upload]) -> Iterator[tuple[str, StateView]]:
        while site := self._next(scored):
            scored[site] = self.collection.uploads[site]
            yield site, load_file(scored[site].file)

    def _next(self, scored: dict[str, Upload]) -> str | None:
        """A site that was revoked and invited again within the round may have sent a second upload."""
        return next((site for site, upload in self.collection.uploads.items() if scored.get(site) is not upload), None)

    def _try_again(self, have: set[str], refusals: dict[str, str], asked: set[str]) -> set[str]:
        """The broadcast and the uploads are kept, so no site trains twice."""
        attempt = self.collection.attempt
        cause = f"{len(have)} well-formed uploads, and the quorum is {self._in_force.settings.needed}"
        cause += "".join(f"; refused {site}: {why}" for site, why in sorted(refusals.items())[:5])
        log.warning("round %d will be tried again: %s", self._number, cause)
        self._ledger.record("retry", f"round {self._number}: {cause}")
        self._refused.update(refusals.keys() & asked)
        self._clients.trouble = {"cause": cause, "refusals": dict(self._refused)}
        if refusals:  # a site that answers at once with the same fault must not make the server spin
            time.sleep(min(LONGEST_PAUSE_SECONDS, 2 ** min(attempt - 1, 10)))
        return self._selection.choose(self._number, attempt, have, self._resting)

    def _resting(self) -> set[str]:
        """The sites that have failed too often to be asked again. A new recipe gives each a fresh start."""
        changed = self._in_force.refresh(["training", "deadline_seconds"])
        with self._clients.locked():
            if changed:
                self.collection.config_json = self._config()
                self.collection.strikes.clear()
            return {site for site, count in self.collection.strikes.items() if count >= MOST_STRIKES}

    def _config(self) -> str:
        settings = self._in_force.settings
        rate = settings.training.rate_at(self._number, settings.rounds, self._defence.healing)
        return json.dumps(asdict(settings.training) | {"round_rate": rate}, default=str)

    def _weight(self, upload: Upload) -> float:
        if upload.num_examples == 0:
            return 0.0
        return (
            min(upload.num_examples or 1, self._settings.max_examples) if self._settings.weighting == "examples" else 1
        )

    def _store(self, broadcast: State) -> OpenRound:
        """Before anything is sent, so that a restart judges sites against the watermark that they received."""
        opened = OpenRound(
            number=self._number,
            sites=sorted(self._first),
            broadcast_sha256=self._store_broadcast(broadcast),
            guard_sha256=storage.save(self._defence.state_dict(models=False, sums=False), self._guard_file),
            terms=self._terms(),
        )
        self._ledger.set_open_round(opened)
        return opened

    def _store_broadcast(self, broadcast: State) -> str:
        """Where nothing had to be planted, the last checkpoint is the broadcast, and is on the disk already."""
        with suppress(OSError, SafetensorError):
            head = load_file(self._head_file)
            same = head.keys() == broadcast.keys() and all(
                torch.equal(tensor, head[name]) for name, tensor in broadcast.items()
            )
            if same and atomic.link(self._head_file, self._broadcast_file):
                return self._ledger.head().model_sha256
        return storage.save(broadcast, self._broadcast_file)

    def _resume(self) -> OpenRound | None:
        """Puts the defence back into the round that was open when the server stopped, if that can be continued."""
        if (opened := self._ledger.open_round()) is None:
            return None
        try:
            if (opened.number, opened.terms) != (self._number, self._terms()):
                raise InputError("the defence's settings have changed")
            for file, digest in (
                (self._broadcast_file, opened.broadcast_sha256),
                (self._guard_file, opened.guard_sha256),
            ):
                if not atomic.matches(file, digest):
                    raise InputError(f"{file} is missing or damaged")
            models = nest("before", self._state) | nest("broadcast", load_file(self._broadcast_file))
            self._defence.load_state_dict(models | load_file(self._guard_file))
        except InputError as error:
            log.warning("round %d starts again from its planting: %s", self._number, error)
            self._ledger.set_open_round(None)
            return None
        log.info("round %d continues with %s", self._number, name_some(opened.sites))
        return opened

    def _terms(self) -> str:
        terms: list[object] = [self._settings.defence, self._settings.planting_data, self._settings.options]
        terms += [self._base] if self._base else []
        return hashlib.sha256(json.dumps(terms, default=str).encode()).hexdigest()
