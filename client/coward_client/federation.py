"""`connect`: taking part in a federation from a site's own training loop."""

import json
import logging
import math
import reprlib
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from coward.errors import CowardError, InputError
from coward.io.model_names import check_model_name
from coward.summary import Summary
from coward.tasks.spec import TaskSpec
from coward_client import transfers
from coward_client.assignments import AssignmentStream
from coward_client.base import base_file
from coward_client.link import DESCRIBE_SECONDS, RETRY_SECONDS, AnotherStudy, Ended, Link
from coward_client.round import Round, read_object, read_recipe
from coward_client.state import local_layers_file
from coward_proto import federation_pb2 as pb
from coward_proto.invite import Invite, InviteError
from coward_proto.tensors import layout_from_wire

if TYPE_CHECKING:
    from torch import nn

    from coward import Task
    from coward_client.ending import Ending

log = logging.getLogger(__name__)

STAY_POLL_SECONDS = 2
MEASURING_RETRY_SECONDS = 10


def read_invite(path: str | Path) -> Invite:
    try:
        return Invite.read(path)
    except InviteError as error:
        raise InputError(str(error)) from None


def connect(
    invite: str | Path,
    *,
    retry_seconds: float = RETRY_SECONDS,
    save: str | Path | None = None,
    stay: bool = False,
    collect: bool = False,
) -> "Federation":
    """Reaches the federation that the invite file names.

    Now, and whenever the server is lost later, it tries for `retry_seconds` and then raises `CowardError`.
    With `collect`, the final model is loaded into the site's model when the rounds end. `save` also writes it out.
    With `stay`, the site then waits, for as long as it takes, in case the operator extends the run.
    """
    file = None if save is None else model_file(save)
    return Federation(read_invite(invite), retry_seconds, file, stay, collect)


def model_file(path: str | Path) -> Path:
    """Checked now, and not once the training is done."""
    if (file := Path(path).expanduser()).is_dir() or not file.parent.is_dir():
        raise InputError(f"cannot save the final model as {file}; name a file in a folder that exists")
    check_model_name(file)
    return file


class Federation:
    """A connection to one federation. `task`, `model`, `input_shape` and `classes` say what it trains."""

    def __init__(self, invite: Invite, retry_seconds: float, save: Path | None, stay: bool, collect: bool) -> None:
        self._link, self._save, self._stay = Link(invite, retry_seconds), save, stay
        self._needs_final = collect or save is not None
        self._on_end: Callable[[Ending], object] | None = None
        try:
            self._describe()
        except BaseException:
            self._link.close()
            raise
        self.study = self._link.study
        """Tells apart the studies that one invite works for."""
        self.sent_bytes = 0
        """The size of the latest update."""
        self._spool = tempfile.TemporaryDirectory(prefix="coward-")
        self._file = Path(self._spool.name) / "model.safetensors"
        self._update = self._file.with_stem("update")
        self._assignments: AssignmentStream | None = None
        self._assigned: pb.BroadcastId | None = None
        self._answer: pb.UploadStart | None = None
        self._counts: list[float] | None = None

    @cached_property
    def spec(self) -> TaskSpec:
        named = self._description.details
        details = (
            read_object(transfers.fetch_details(self._link, named), "description of its task") if named.digest else {}
        )
        shape = list(self.input_shape)
        return TaskSpec(task=self.task, model=self.model, input_shape=shape, classes=self.classes, details=details)

    def build_task(self, own: str | None = None) -> "Task":
        """The federation's task, whose `model()` a loop of your own can train. `own` is your `module:attribute`."""
        from coward.tasks.building import build_task

        try:
            return build_task(self.spec, own=own)
        except (TypeError, LookupError) as error:
            raise CowardError(f"the server's description of its task is unusable: {error!r}") from error

    def rounds(
        self,
        model: "nn.Module",
        *,
        class_counts: Iterable[float] | None = None,
        on_notice: Callable[[], object] | None = None,
        on_end: "Callable[[Ending], object] | None" = None,
    ) -> Iterator[Round]:
        """Yields each round that this site is chosen for, with the global weights loaded into `model`.

        `class_counts` has the number of the site's training examples in each class. Where each site keeps its class
        mix, `model` then carries this site's during a round, and the class shares are sent with the update.

        `on_notice` is called, on another thread, whenever the server is heard from: at least every 15 seconds.
        `on_end` is called with the final model loaded, if the server can give it.
        """
        self._counts = None if class_counts is None else _counts(class_counts, len(self.classes))
        self._on_end = on_end
        if on_end and not self._needs_final:
            self._describe()
        while not self._link.closed:
            with suppress(Ended):
                self._attach(model)
                if not self.finished:
                    yield from self._rounds(model, on_notice)
                if self._collects and not self._link.closed:
                    self._end()
            if not self._stay:
                return
            self._await_more(on_notice)

    @property
    def invite(self) -> Invite:
        return self._link.invite

    def share(self, summary: Summary) -> None:
        """Sends a summary of the site's data, for `coward survey`."""
        said = pb.DataSummary(json=json.dumps(asdict(summary), separators=(",", ":")))
        self._link.retry(lambda: self._link.stub.Share(said, DESCRIBE_SECONDS, self._link.metadata))

    @property
    def _collects(self) -> bool:
        return self._needs_final or self._on_end is not None

    def _describe(self) -> None:
        found = self._description = self._link.describe(will_collect=self._collects)
        self.site, self.task, self.model = found.site, found.task, found.model or None
        self.input_shape, self.classes = tuple(found.input_shape), list(found.classes)
        self.model_bytes = found.model_bytes
        self.finished = found.finished
        """Whether the last round was already over when the site connected."""
        self._layout = layout_from_wire(found.tensors)

    def _attach(self, model: "nn.Module") -> None:
        from coward_client.weights import Weights

        self._weights: Weights = Weights(
            model, self._layout, layout_from_wire(self._description.base_tensors), self._file
        )
        local, spool = self.spec.details.get("local", ()), self._file.parent
        if (self._collects or not self.finished) and (base := base_file(self._link, self._description, spool)):
            file = local_layers_file(self._link.invite.ca, self.site, base.stem, self.study) if local else None
            if file and self.finished and not file.exists():
                log.warning(
                    "this site's trained local layers are not in %s, so they have their first values", file.parent
                )
            self._weights.load_base(base, local, file)

    def _rounds(self, model: "nn.Module", on_notice: Callable[[], object] | None) -> Iterator[Round]:
        assignments = self._assignments = self._assignments or AssignmentStream(self._link, on_notice)
        while assignment := assignments.next_assignment():
            with suppress(Ended):
                if assignment.base != self._description.base.digest:
                    self._describe()
                    self._attach(model)
                if self._answer and self._answer.broadcast == assignment.broadcast:
                    self._send(self._answer)  # the server has restarted, and the training need not be done again
                elif self._fetch(assignment.broadcast):
                    config = read_object(assignment.config_json or "{}", "training recipe")
                    submit = partial(self._submit, assignment, self._add_prior(assignment.prior_bias, config))
                    yield Round(
                        number=assignment.broadcast.round, rounds=assignment.rounds, config=config, _submit=submit
                    )

    def _add_prior(self, bias: str, config: Mapping[str, Any]) -> list[float]:
        """Returns the class shares that the model now carries, if any."""
        from coward.training.prior import offsets, shares_of

        if not (bias and self._counts and config.get("class_prior") == "site"):
            return []
        self._weights.add_prior(bias, offsets(shares := shares_of(self._counts), read_recipe(config)))
        return shares.tolist()

    def _end(self) -> None:
        """A site that only measures the final model has done its part, so it does not wait long for a lost server."""
        from coward_client.ending import Ending

        link, patience = self._link, self._link.retry_seconds
        link.ended.clear()  # the rounds have ended, and there are more calls to make
        link.retry_seconds = patience if self._needs_final else min(patience, MEASURING_RETRY_SECONDS)
        try:
            told = link.describe(will_collect=True).ending
            ending = Ending(link, told, self._weights, self.spec, self._layout, self._file, self._stay)
            with ending.holding_server():
                ending.collect()
                if self._save:
                    log.info("saved the final model as %s", ending.save(self._save))
                if self._on_end:
                    self._on_end(ending)
        except CowardError as error:
            if self._needs_final or (self._stay and isinstance(error, AnotherStudy)):
                raise
            log.warning("the final model was not measured here: %s", error)
        finally:
            link.retry_seconds = patience

    def sit_out(self, on_notice: Callable[[], object] | None = None) -> None:
        """Tells the server not to wait for this site, until it runs another study. Then raises `AnotherStudy`."""
        self._link.ended.clear()
        self._poll(lambda found: False, on_notice, declines=True)

    def _await_more(self, on_notice: Callable[[], object] | None) -> None:
        if self._link.closed:
            return
        log.info("the federation has finished; staying, in case it is extended")
        self._link.ended.clear()
        self._assignments = None
        self._poll(lambda found: not found.finished, on_notice)
        with suppress(Ended):
            self._describe()

    def _poll(
        self, until: Callable[[pb.Description], bool], on_notice: Callable[[], object] | None, *, declines: bool = False
    ) -> None:
        """The server may be away for any time, so only another study ends this, or what somebody has to mend."""
        patience, self._link.retry_seconds = self._link.retry_seconds, 0
        while not self._link.closed:
            try:
                found = self._link.describe(declines=declines)
            except (InputError, AnotherStudy):
                raise
            except (CowardError, Ended):
                found = None
            if found and on_notice:
                on_notice()
            if found and until(found):
                break
            time.sleep(STAY_POLL_SECONDS)
        self._link.retry_seconds = patience

    def close(self) -> None:
        self._link.close()
        if self._assignments:
            self._assignments.join()
        self._spool.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _fetch(self, broadcast: pb.BroadcastId) -> bool:
        self._assigned, self._answer = broadcast, None
        for file in (self._file, self._update):
            file.unlink(missing_ok=True)
        if not transfers.download(self._link, broadcast, self._layout, self._file):
            return False
        self._weights.load()
        return True

    def _submit(self, assignment: pb.Assignment, shares: list[float], start: pb.UploadStart) -> bool:
        if assignment.broadcast != self._assigned or self._link.ended.is_set():
            return False
        if self._answer is None:  # only the first submission counts
            self._weights.save(self._update, compacted=assignment.compact)
            start.MergeFrom(
                pb.UploadStart(broadcast=assignment.broadcast, compact=assignment.compact, id=secrets.token_hex(16))
            )
            start.class_shares.extend(shares)
            self._answer, self.sent_bytes = start, self._update.stat().st_size
        with suppress(Ended):
            return self._send(self._answer)
        return False

    def _send(self, start: pb.UploadStart) -> bool:
        def before() -> None:
            if self._assignments:
                self._assignments.answering(start.broadcast)

        receipt = transfers.upload(self._link, start, self._update, before)
        if receipt.status == pb.Receipt.STATUS_REFUSED:
            self._answer = None  # if the round is tried again, so is the training
            log.warning("round %d: the server refused the update: %r", start.broadcast.round, receipt.detail[:300])
        elif receipt.status == pb.Receipt.STATUS_STALE:
            log.warning("round %d closed before the update arrived", start.broadcast.round)
        return receipt.status == pb.Receipt.STATUS_RECEIVED


def _counts(given: Iterable[float], classes: int) -> list[float]:
    with suppress(TypeError, ValueError, RuntimeError):
        if isinstance(given, Mapping) and set(given) <= set(range(classes)):
            given = [given.get(label, 0) for label in range(classes)]
        counts = [] if isinstance(given, Mapping | str) else [float(count) for count in given]
        if len(counts) == classes and any(counts) and all(0 <= count < math.inf for count in counts):
            return counts
    raise InputError(
        f"class_counts needs a count for each of the {classes} classes, in the order of federation.classes; "
        f"not {reprlib.repr(given)}"
    )
