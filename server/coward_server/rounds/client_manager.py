"""Where the connections meet the round driver: who is connected, and what each site should do now."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coward_proto import HEARTBEAT_SECONDS
from coward_proto import federation_pb2 as pb
from coward_server.rounds.uploads import RoundUploads, Upload

SILENCE_SECONDS = 3 * HEARTBEAT_SECONDS


class ClientManager:
    """Every method is brief and safe to call from any thread. Only `wait` blocks."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        """The last to be run. Healing adds to it."""
        self._changed = threading.Condition()
        self._wakers: dict[str, Callable[[], object]] = {}
        self._collection: RoundUploads | None = None
        self._seen: set[str] = set()
        self._told: set[str] = set()
        self._declining: set[str] = set()
        self._will_collect: set[str] = set()
        self._collecting = Counter[str]()
        self._heard: dict[str, float] = {}
        """When each site that is at work on the final model last said so, on the monotonic clock."""
        self.ending: pb.Ending | None = None
        self._ended, self._present_at_end = 0.0, set[str]()
        self.doing = "starting"
        """What the driver is doing or waiting for, in words."""
        self.condition = "off"
        """The defence's state in the latest round."""
        self.trouble: dict[str, Any] = {}
        """If the open round has had to be tried again: the `cause`, and each site's `refusals`."""

    @property
    def finished(self) -> bool:
        return self.ending is not None

    # For the connections.

    @contextmanager
    def attending(self, site: str, wake: Callable[[], object]) -> Iterator[None]:
        """Counts `site` as connected. `wake` is called when it may have a new notice."""
        with self._changing():
            self._wakers[site] = wake
            self._seen.add(site)
            self._declining.discard(site)
            if self._collection:
                self._collection.strikes.pop(site, None)
        try:
            yield
        finally:
            with self._changing():
                if self._wakers.get(site) is wake:
                    del self._wakers[site]

    def assignment(self, site: str) -> tuple[int, pb.Assignment] | None:
        """The work that `site` owes, with the number of the attempt."""
        with self._changed:
            if (current := self._collection) is None or site not in current.awaited:
                return None
            return current.attempt, pb.Assignment(
                broadcast=pb.BroadcastId(round=current.number, digest=current.digest),
                rounds=self.rounds,
                config_json=current.config_json,
                compact=current.compact,
                base=current.base,
                prior_bias=current.prior_bias,
                seconds_left=max(0.0, current.deadline - time.monotonic()),
            )

    def broadcast_file(self, site: str, broadcast: pb.BroadcastId) -> Path | None:
        """None if that round is not open to `site`."""
        with self._changed:
            current = self._open_to(site, broadcast)
            return current.broadcast_file if current else None

    def settled(self, site: str, broadcast: pb.BroadcastId) -> pb.Receipt | None:
        """The receipt, if nothing that `site` sends for this broadcast can make a difference."""
        with self._changed:
            if (current := self._open_to(site, broadcast)) is None:
                return pb.Receipt(status=pb.Receipt.STATUS_STALE)
            return pb.Receipt(status=pb.Receipt.STATUS_RECEIVED) if site in current.uploads else None

    def deliver(self, site: str, broadcast: pb.BroadcastId, upload: Upload) -> pb.Receipt:
        """Takes over the upload's file, and removes it if it does not count."""
        with self._changing():
            if (receipt := self.settled(site, broadcast)) is None and self._collection:
                self._collection.accept(site, upload)
                return pb.Receipt(status=pb.Receipt.STATUS_RECEIVED)
        upload.file.unlink(missing_ok=True)
        return receipt or pb.Receipt(status=pb.Receipt.STATUS_STALE)

    def refuse(self, site: str, broadcast: pb.BroadcastId, cause: str) -> pb.Receipt:
        with self._changing():
            if (receipt := self.settled(site, broadcast)) is None and self._collection:
                self._collection.refuse(site, cause)
            return receipt or pb.Receipt(status=pb.Receipt.STATUS_REFUSED, detail=cause)

    def note_told(self, site: str) -> None:
        with self._changing():
            if site not in self._will_collect:
                self._told.add(site)

    def note_declining(self, site: str) -> None:
        with self._changing():
            self._declining.add(site)

    def note_intent(self, site: str, will_collect: bool) -> None:
        """A site that wants the final model counts as told only once it has it."""
        with self._changing():
            (self._will_collect.add if will_collect else self._will_collect.discard)(site)

    @contextmanager
    def collection_by(self, site: str) -> Iterator[None]:
        with self._changing():
            self._collecting[site] += 1
        try:
            yield
            self.note_intent(site, False)
            self.note_told(site)
        finally:
            with self._changing():
                self._collecting[site] -= 1

    def note_conclusion(self, site: str, *, more: bool) -> None:
        with self._changing():
            self._heard[site] = time.monotonic() if more else -math.inf
            self._will_collect.discard(site)
            self._told.add(site)

    def keep_only(self, admitted: set[str]) -> None:
        with self._changing():
            if self._collection:
                self._collection.keep_only(admitted)

    # For the driver.

    def connected(self) -> set[str]:
        with self._changed:
            return set(self._wakers)

    def declining(self) -> set[str]:
        """The sites that sit this study out."""
        with self._changed:
            return set(self._declining)

    def untold(self, expected: set[str]) -> set[str]:
        """The sites that have not heard that the federation is over, of `expected` and all that have connected."""
        with self._changed:
            return (self._seen | expected) - self._told

    def concluding(self) -> set[str]:
        """The sites that are about to take the final model, are taking it, or were lately heard to be at work on it."""
        with self._changed:
            heard = dict.fromkeys(self._present_at_end & self._will_collect, self._ended) | self._heard
            recent = {site for site, when in heard.items() if time.monotonic() - when < SILENCE_SECONDS}
            return recent | set(+self._collecting)

    def wait(self, until: Callable[[], object], seconds: float) -> bool:
        """Whether `until`, which is called under the lock, came true in time."""
        with self._changed:
            return bool(self._changed.wait_for(until, max(0.0, seconds)))

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._changed:
            yield

    def assign(self, collection: RoundUploads, sites: set[str], seconds: float) -> None:
        with self._changed:
            self._collection = collection
            collection.begin_attempt(sites, time.monotonic() + seconds)
            self._wake(sites)

    def close(self) -> None:
        """From now on, every upload is stale."""
        with self._changed:
            self._collection = None

    def reopen(self) -> None:
        with self._changed:
            self.ending = None
            self._told.clear()
            self._heard.clear()

    def finish(self, ending: pb.Ending) -> None:
        with self._changed:
            if not self.finished:
                self._ended, self._present_at_end = time.monotonic(), self.connected()
            self.ending = ending
            self._wake(self.connected())

    def _open_to(self, site: str, broadcast: pb.BroadcastId) -> RoundUploads | None:
        current = self._collection
        if (
            current
            and site in current.chosen
            and (broadcast.round, broadcast.digest) == (current.number, current.digest)
        ):
            return current
        return None

    def _wake(self, sites: set[str]) -> None:
        for site in sites & self._wakers.keys():
            self._wakers[site]()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()
