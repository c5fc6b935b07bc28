"""Scoring on Ray's workers. What they fail to score, or are slow to, is scored here, so no worker can cost a round."""

import logging
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from safetensors.torch import load, save

from coward.defence import Defence, Measured
from coward.defence.verdict import Evidence, decode
from coward.rounds import Scoring
from coward.states import StateView, snapshot

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60.0
MOST_PENDING = 32  # updates: each is held in Ray's memory until it is scored


class RayScorer:
    """Pass it to `run_round` as `scoring`. `build` makes the same defence on a worker, on the device that it names."""

    def __init__(
        self, ray: Any, build: Callable[[str], Defence], *, gpus: bool = True, patience: float = PATIENCE_SECONDS
    ) -> None:
        self.ray, self.patience, self._gpus = ray, patience, gpus
        self._task, self._build = ray.remote(max_calls=0)(_score), (uuid.uuid4().hex, ray.put(build))
        self._abandoned: list[Any] = []

    def __call__(self, defence: Defence) -> Scoring:
        return _RayScoring(defence, self)

    def open(self, defence: Defence) -> tuple[Callable[[str, StateView], Any], int]:
        """A function that starts to score a state against the open round, and how many of those may be pending."""
        ray, resources = self.ray, self.ray.cluster_resources()
        gpus = resources.get("GPU", 0) if self._gpus else 0
        task, opened = self._task.options(num_gpus=int(gpus > 0)), ray.put(save(defence.state_dict(sums=False)))
        job = _Job(*self._build, uuid.uuid4().hex, opened, "cuda" if gpus else "cpu")
        room = min(MOST_PENDING, max(1, 2 * int(gpus or resources.get("CPU", 0))))
        _, self._abandoned = ray.wait(self._abandoned, num_returns=len(self._abandoned), timeout=0, fetch_local=False)
        return lambda name, state: task.remote(job, name, save(snapshot(state))), room - len(self._abandoned)

    def abandon(self, task: Any) -> None:
        """It takes up room until it ends. `ray.cancel` can abort this whole process, if the task ends just then."""
        self._abandoned.append(task)


class _RayScoring(Scoring):
    def __init__(self, defence: Defence, scorer: RayScorer) -> None:
        super().__init__(defence)
        self._ray, self._patience, self._abandon = scorer.ray, scorer.patience, scorer.abandon
        self._start, self._room = scorer.open(defence)
        self._pending: dict[str, tuple[Any, StateView, float]] = {}
        self._failed = self._room < 1
        if self._failed:
            log.warning("this round is inspected here, as Ray has not finished the work of earlier rounds")

    def submit(self, name: str, state: StateView) -> None:
        self._pending.pop(name, None)
        while self._pending and len(self._pending) >= self._room:
            self._finish_oldest()
        if self._failed:
            super().submit(name, state)
        else:
            self._pending[name] = self._start(name, state), state, time.monotonic() + self._patience

    def evidence(self) -> Mapping[str, Measured]:
        while self._pending:
            self._finish_oldest()
        return super().evidence()

    def _finish_oldest(self) -> None:
        task, state, deadline = self._pending.pop(name := next(iter(self._pending)))
        try:
            self._evidence[name] = decode(
                self._ray.get(task, timeout=0 if self._failed else max(0, deadline - time.monotonic()))
            )
        except self._ray.exceptions.RayError as error:
            if not self._failed:
                cause = str(error).strip().rpartition("\n")[2]
                log.warning("the rest of this round is inspected here, as Ray failed: %s", cause)
            self._failed = True
            self._abandon(task)
            super().submit(name, state)


@dataclass(frozen=True)
class _Job:
    """Ray leaves a reference inside an object unfetched, so a worker copies each of these only once."""

    build_tag: str
    build: Any
    round_tag: str
    round: Any
    device: str


_on_this_worker: dict[str, Any] = {}


def _score(job: _Job, name: str, state: bytes) -> Evidence:
    import ray

    kept = _on_this_worker
    if kept.get("build") != (job.build_tag, job.device):
        kept.update(defence=ray.get(job.build)(job.device), build=(job.build_tag, job.device), round=None)
    defence: Defence = kept["defence"]
    if kept["round"] != job.round_tag:
        defence.load_state_dict(load(ray.get(job.round)))
        kept["round"] = job.round_tag
    return defence.score(name, load(state))
