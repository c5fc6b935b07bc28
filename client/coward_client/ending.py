"""A site's side of the end of a run: it takes the final model, and says how that does."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import torch

from coward.exported.files import study_of, write_model
from coward.tasks.spec import TaskSpec
from coward.training.evaluation import Evaluation
from coward_client import transfers
from coward_client.link import DESCRIBE_SECONDS, Link
from coward_client.weights import Weights
from coward_proto import FIRST_STUDY, HEARTBEAT_SECONDS
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import Layout


class Ending:
    def __init__(
        self, link: Link, told: pb.Ending, weights: Weights, spec: TaskSpec, layout: Layout, file: Path, stays: bool
    ) -> None:
        self._link, self._told, self._weights, self._spec = link, told, weights, spec
        self._layout, self._file, self._stays = layout, file, stays
        self._released = threading.Event()
        self.round, self.rounds, self.compare, self.config_json = (
            told.round,
            told.rounds,
            told.compare,
            told.config_json,
        )

    @contextmanager
    def holding_server(self) -> Iterator[None]:
        """A server that has finished waits for this site meanwhile, or until `release`."""

        def remind() -> None:
            while not self._released.wait(HEARTBEAT_SECONDS):
                self._tell(more=True)

        self._tell(more=True)
        self._reminder = threading.Thread(target=remind, name="ending", daemon=True)
        self._reminder.start()
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        if not self._released.is_set():
            self._released.set()
            self._reminder.join()
            self._tell(more=False)

    def collect(self, *, first: bool = False) -> None:
        """Loads the final model. The `first` one comes with its local layers as they began."""
        transfers.collect(self._link, self._layout, self._file, first=first)
        self._weights.load(afresh=first)

    def remove_mix(self) -> None:
        """Takes the federation's class mix out of the final model, which is loaded."""
        if self._told.prior_bias:
            self._weights.add_prior(self._told.prior_bias, -torch.tensor(self._told.class_offsets))

    def save(self, file: Path) -> Path:
        """A site that stays never replaces another study's model: the file then has this study in its name."""
        study = self._link.study
        if self._stays and (held := study_of(file)) is not None and (held or FIRST_STUDY) != study:
            file = file.with_stem(f"{file.stem}-{study}")
        write_model(file, self._spec, self._weights.state(), self.round, study=study)
        return file

    def report(self, model: str, figures: Evaluation) -> None:
        said = pb.Conclusion(round=self.round, models={model: pb.Evaluation(**vars(figures))}, more=True)
        self._link.retry(lambda: self._link.stub.Conclude(said, DESCRIBE_SECONDS, self._link.metadata))

    def _tell(self, *, more: bool) -> None:
        with suppress(grpc.RpcError, ValueError):
            self._link.stub.Conclude(pb.Conclusion(round=self.round, more=more), DESCRIBE_SECONDS, self._link.metadata)
