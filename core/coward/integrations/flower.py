"""Coward as a Flower strategy. The clients stay as they are."""

import inspect
import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from coward.defence import Verdict
from coward.defences import DEFAULT_HEALING_ROUNDS
from coward.guard import Coward
from coward.states import State

log = logging.getLogger("flwr")  # the one that `flwr run --stream` shows


class CowardStrategy(FedAvg):
    """`FedAvg`, with a watermark in each broadcast and the flagged updates left out. `options` are `FedAvg`'s.

    Nodes weigh the same in the model, since a hostile one can claim any number of examples.
    """

    def __init__(self, guard: Coward, *, healing_rounds: int = DEFAULT_HEALING_ROUNDS, **options: Any) -> None:
        super().__init__(**options)
        self.guard, self.healing_rounds, self._done = guard, healing_rounds, 0
        self.verdicts: dict[int, dict[int, Verdict]] = {}
        """By round, and then by node."""

    def start(self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *more: Any, **options: Any) -> Result:
        """As `FedAvg`'s, and then up to `healing_rounds` more, while the model is healing from a withdrawal."""
        given = inspect.signature(super().start).bind(grid, initial_arrays, num_rounds, *more, **options).arguments
        self._done = 0
        result = super().start(**given)
        while self.guard.healing and self._done < num_rounds + self.healing_rounds:
            given.update(initial_arrays=result.arrays, num_rounds=1)
            added = super().start(**given)
            result.arrays = added.arrays or result.arrays
            for name in ("train_metrics_clientapp", "evaluate_metrics_clientapp", "evaluate_metrics_serverapp"):
                if metrics := getattr(added, name).get(1):
                    getattr(result, name)[self._done] = metrics
        if self.guard.healing:
            log.warning("the model needs %d more rounds to heal from a withdrawal", self.guard.healing)
        return result

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._done = max(server_round, self._done + 1)  # Flower counts each added round from 1 again
        broadcast = self.guard.plant(arrays.to_torch_state_dict())
        return super().configure_train(self._done, ArrayRecord(broadcast), config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        answers = {str(reply.metadata.src_node_id): reply for reply in self._answers(replies)}
        states = _States(answers)
        verdicts = self.guard.inspect(states)
        self.verdicts[self._done] = {int(node): verdict for node, verdict in verdicts.items()}
        for node, verdict in verdicts.items():
            if verdict.flagged:
                log.warning("Coward left out node %s: %r", node, verdict.reason)
            if verdict.withdrawn:
                log.warning("Coward took node %s's earlier updates out of the model", node)
        accepted = [answers[node] for node, verdict in verdicts.items() if not verdict.flagged]
        log.info("Coward is %s, and accepted %d of %d updates", self.guard.condition, len(accepted), len(answers))
        metrics = self._metrics(accepted, self.train_metrics_aggr_fn) or MetricRecord()
        metrics["coward-flagged"] = len(answers) - len(accepted)
        metrics["coward-withdrawn"] = sum(verdict.withdrawn for verdict in verdicts.values())
        return ArrayRecord(self.guard.aggregate(states, verdicts)), metrics

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._metrics(self._answers(replies), self.evaluate_metrics_aggr_fn)

    def _answers(self, replies: Iterable[Message]) -> list[Message]:
        return self._check_and_log_replies(list(replies), is_train=False, validate=False)[0]

    def _metrics(self, replies: list[Message], combine: Any) -> MetricRecord | None:
        try:
            return combine([reply.content for reply in replies], self.weighted_by_key) if replies else None
        except Exception as error:  # one node's odd metrics must not end the run
            log.warning("this round's metrics cannot be combined: %r", error)
            return None


class _States(Mapping[str, State]):
    """Decodes one reply at a time. One that cannot be decoded is empty, and so is flagged as malformed."""

    def __init__(self, replies: Mapping[str, Message]) -> None:
        self._replies = replies

    def __getitem__(self, node: str) -> State:
        records = self._replies[node].content.array_records.values()
        try:
            (record,) = records
            return record.to_torch_state_dict()
        except Exception:
            return {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._replies)

    def __len__(self) -> int:
        return len(self._replies)
