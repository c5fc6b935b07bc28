"""Coward as a Flower strategy. The clients stay as they are."""

import inspect
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result

from coward.defence import Verdict
from coward.defence.registry import DEFAULT_HEALING_ROUNDS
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
        self._local: State = {}
        """The tensors that nodes keep to themselves, as the server last had them."""
        self._sent: State = {}

    def start(self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *more: Any, **options: Any) -> Result:
        """As `FedAvg`'s, and then up to `healing_rounds` more, while the model is healing from a withdrawal."""
        given = inspect.signature(super().start).bind(grid, initial_arrays, num_rounds, *more, **options).arguments
        self._done = 0
        result = super().start(**given)
        if evaluate := given.get("evaluate_fn"):  # Flower would start each added round by evaluating a round 0
            given["evaluate_fn"] = lambda number, arrays: evaluate(self._done, arrays) if number else None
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
        given = arrays.to_torch_state_dict()
        if self.guard.schema.tensors.keys() - given.keys() and not self.guard.schema.prefix(given):
            known = self.guard.whole_state() | self._local
            self._local = {name: known[name] for name in self.guard.schema.tensors.keys() - given.keys()}
        self._sent = self.guard.plant(self._local | given)
        return super().configure_train(self._done, self._without_local(self._sent), config, grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        answers = {str(reply.metadata.src_node_id): reply for reply in _answers(replies, "training")}
        self._note_local(answers.values())
        states = _States(answers, {name: self._sent[name] for name in self._local})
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
        return self._without_local(self.guard.aggregate(states, verdicts)), metrics

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._metrics(_answers(replies, "evaluation"), self.evaluate_metrics_aggr_fn)

    def _note_local(self, replies: Collection[Message]) -> None:
        """A tensor that most nodes leave out is local, as in FedBN. Fewer cannot make it so, and are malformed."""
        records = [record for reply in replies for record in [*reply.content.array_records.values()][:1] if record]
        absent = Counter(name for record in records for name in self._sent if name not in record)
        local = {name: self._sent[name] for name, count in absent.items() if 2 * count > len(replies)}
        if len(local) < len(self._sent):
            self._local |= local

    def _without_local(self, state: State) -> ArrayRecord:
        return ArrayRecord({name: tensor for name, tensor in state.items() if name not in self._local})

    def _metrics(self, replies: list[Message], combine: Any) -> MetricRecord | None:
        try:
            return combine([reply.content for reply in replies], self.weighted_by_key) if replies else None
        except Exception as error:  # one node's odd metrics must not end the run
            log.warning("this round's metrics cannot be combined: %r", error)
            return None


def _answers(replies: Iterable[Message], step: str) -> list[Message]:
    answers = []
    for reply in replies:
        if reply.has_error():
            log.warning("node %s failed in %s: %r", reply.metadata.src_node_id, step, reply.error.reason)
        else:
            answers.append(reply)
    return answers


class _States(Mapping[str, State]):
    """Decodes one reply at a time. One that cannot be decoded is empty, and so is flagged as malformed."""

    def __init__(self, replies: Mapping[str, Message], local: State) -> None:
        self._replies, self._local = replies, local

    def __getitem__(self, node: str) -> State:
        records = self._replies[node].content.array_records.values()
        try:
            (record,) = records
            return {**record.to_torch_state_dict(), **self._local}
        except Exception:
            return {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._replies)

    def __len__(self) -> int:
        return len(self._replies)
