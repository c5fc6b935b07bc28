"""`connect`: taking part in a federation from a site's own training loop."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from coward.errors import CowardError, InputError
from coward.io import atomic
from coward_client import transfers
from coward_client.assignments import AssignmentStream
from coward_client.link import RETRY_SECONDS, Ended, Link
from coward_proto import federation_pb2 as pb
from coward_proto.invite import Invite, InviteError
from coward_proto.tensors import layout_from_wire

if TYPE_CHECKING:
    from torch import nn

    from coward_client.weights import Weights

log = logging.getLogger(__name__)


def read_invite(path: str | Path) -> Invite:
    try:
        return Invite.read(path)
    except InviteError as error:
        raise InputError(str(error)) from None


def connect(
    invite: str | Path, *, retry_seconds: float = RETRY_SECONDS, save: str | Path | None = None
) -> "Federation":
    """Reaches the federation that the invite file names.

    Now, and whenever the server is lost later, it tries for `retry_seconds` and then raises `CowardError`.
    With `save`, the final model is written to that file when the rounds end, and loaded into the site's model.
    """
    file = None if save is None else Path(save).expanduser()
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise InputError(f"cannot save the final model as {file}; name a file in a folder that exists")
    return Federation(read_invite(invite), retry_seconds, file)


@dataclass(frozen=True, kw_only=True)
class Round:
    number: int
    rounds: int
    """The number of the last round."""
    config: dict[str, Any]
    """The server's `[training]` table, and `round_rate`, the rate that its schedule gives this round."""
    _submit: Callable[[pb.UploadStart], bool] = field(repr=False)

    def submit(
        self, num_examples: int | None = None, *, loss: float | None = None, recall: Sequence[float] = ()
    ) -> bool:
        """Sends the model as it is now, and returns whether the server took it. It never says what it made of it.

        `loss`, and `recall` for each class, say how the round's first weights did on the site's held-out images.
        """
        if num_examples is not None and not (isinstance(num_examples, Integral) and 0 <= num_examples < 2**64):
            raise InputError(f"num_examples must be a whole number that is not negative, not {num_examples!r}")
        if len(recall) and loss is None:
            raise InputError("recall needs a loss beside it")
        found = None if loss is None else pb.Evaluation(loss=float(loss), recall=map(float, recall))
        return self._submit(pb.UploadStart(num_examples=num_examples, evaluation=found))


class Federation:
    """A connection to one federation. `task`, `model`, `input_shape` and `classes` say what it trains."""

    def __init__(self, invite: Invite, retry_seconds: float = RETRY_SECONDS, save: Path | None = None) -> None:
        self._link, self._save = Link(invite, retry_seconds), save
        try:
            description = self._link.describe(will_collect=save is not None)
        except BaseException:
            self._link.close()
            raise
        self.site, self.task, self.model = description.site, description.task, description.model or None
        self.input_shape, self.classes = tuple(description.input_shape), list(description.classes)
        self.model_bytes = description.model_bytes
        self.sent_bytes = 0
        """The size of the latest update."""
        self.finished = description.finished
        """Whether the last round was already over when the site connected."""
        self._layout = layout_from_wire(description.tensors)
        self._spool = tempfile.TemporaryDirectory(prefix="coward-")
        self._file = Path(self._spool.name) / "model.safetensors"
        self._update = self._file.with_stem("update")
        self._assignments: AssignmentStream | None = None
        self._assigned: pb.BroadcastId | None = None
        self._answer: pb.UploadStart | None = None

    def rounds(self, model: "nn.Module", *, on_notice: Callable[[], object] | None = None) -> Iterator[Round]:
        """Yields each round that this site is chosen for, with the global weights loaded into `model`.

        `on_notice` is called, on another thread, whenever the server is heard from: at least every 15 seconds.
        """
        from coward_client.weights import Weights

        weights = Weights(model, self._layout, self._file)
        if not self.finished:
            yield from self._rounds(weights, on_notice)
        if self._save and not self._link.closed:
            transfers.collect(self._link, self._layout, self._file)
            weights.load()
            with atomic.replacing(self._save, atomic.PUBLIC) as part:
                shutil.copyfile(self._file, part)
            log.info("saved the final model as %s", self._save)

    def _rounds(self, weights: "Weights", on_notice: Callable[[], object] | None) -> Iterator[Round]:
        assignments = self._assignments = self._assignments or AssignmentStream(self._link, on_notice)
        while assignment := assignments.next_assignment():
            with suppress(Ended):
                if self._answer and self._answer.broadcast == assignment.broadcast:
                    self._send(self._answer)  # the server has restarted, and the training need not be done again
                elif self._fetch(assignment.broadcast, weights):
                    submit = partial(self._submit, weights, assignment)
                    number, config = assignment.broadcast.round, _config(assignment)
                    yield Round(number=number, rounds=assignment.rounds, config=config, _submit=submit)

    def close(self) -> None:
        self._link.close()
        if self._assignments:
            self._assignments.join()
        self._spool.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _fetch(self, broadcast: pb.BroadcastId, weights: "Weights") -> bool:
        self._assigned, self._answer = broadcast, None
        for file in (self._file, self._update):
            file.unlink(missing_ok=True)
        if not self._link.retry(lambda: transfers.download(self._link, broadcast, self._layout, self._file)):
            return False
        weights.load()
        return True

    def _submit(self, weights: "Weights", assignment: pb.Assignment, start: pb.UploadStart) -> bool:
        if assignment.broadcast != self._assigned or self._link.ended.is_set():
            return False
        if self._answer is None:  # only the first submission counts
            weights.save(self._update, compacted=assignment.compact)
            start.MergeFrom(pb.UploadStart(broadcast=assignment.broadcast, compact=assignment.compact))
            self._answer, self.sent_bytes = start, self._update.stat().st_size
        with suppress(Ended):
            return self._send(self._answer)
        return False

    def _send(self, start: pb.UploadStart) -> bool:
        def attempt() -> pb.Receipt:
            if self._assignments:
                self._assignments.answering(start.broadcast)
            return transfers.upload(self._link, start, self._update)

        receipt = self._link.retry(attempt)
        if receipt.status == pb.Receipt.STATUS_REFUSED:
            self._answer = None  # if the round is tried again, so is the training
            log.warning("round %d: the server refused the update: %r", start.broadcast.round, receipt.detail[:300])
        elif receipt.status == pb.Receipt.STATUS_STALE:
            log.warning("round %d closed before the update arrived", start.broadcast.round)
        return receipt.status == pb.Receipt.STATUS_RECEIVED


def _config(assignment: pb.Assignment) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(config := json.loads(assignment.config_json or "{}"), dict):
            return config
    raise CowardError("the server's training recipe is not a JSON object")
