"""The long-lived stream on which the server pushes work. A thread holds it open while the site trains."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import grpc

from coward_client.link import Ended, Link
from coward_proto import federation_pb2 as pb

log = logging.getLogger(__name__)


class AssignmentStream:
    def __init__(self, link: Link, on_notice: Callable[[], object] | None = None) -> None:
        self._link = link
        self._on_notice = on_notice
        self._changed = threading.Condition()
        self._assignment: pb.Assignment | None = None
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="assignments", daemon=True)
        self._thread.start()

    def next_assignment(self) -> pb.Assignment | None:
        """Waits for the newest assignment not yet taken. None once the federation is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._assignment or self._link.ended.is_set())
            if self._error:
                raise self._error
            assignment, self._assignment = self._assignment, None
            return None if self._link.ended.is_set() else assignment

    def answering(self, broadcast: pb.BroadcastId) -> None:
        """An upload that starts now also answers any repeat of its assignment that has come so far."""
        with self._changed:
            if self._assignment and self._assignment.broadcast == broadcast:
                self._assignment = None

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        try:
            with suppress(Ended):
                while not self._follow(*self._link.retry(self._attend)):
                    time.sleep(0.1)
        except Exception as error:
            self._error = error
        finally:
            with self._changed:
                self._link.ended.set()
                self._changed.notify_all()

    def _attend(self) -> tuple[pb.Notice, Iterator[pb.Notice]]:
        """The first notice shows that the server is there, so each break gets the whole retry time."""
        notices = self._link.stub.Attend(pb.AttendRequest(), metadata=self._link.metadata)
        return next(notices, pb.Notice()), notices

    def _follow(self, notice: pb.Notice | None, notices: Iterator[pb.Notice]) -> bool:
        """Whether the stream ended because the federation did."""
        try:
            while notice is not None:
                if notice.HasField("finished"):
                    with suppress(
                        grpc.RpcError
                    ):  # hanging up first could keep the server from counting this site as told
                        next(notices, None)
                    return True
                if notice.HasField("assignment"):
                    with self._changed:
                        self._assignment = notice.assignment
                        self._changed.notify_all()
                if self._on_notice:
                    self._on_notice()
                notice = next(notices, None)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.ABORTED:
                raise self._link.explain(error) from None
        return False
