"""`coward`: a watermark made from the key, sites judged by all that they send, and clipped aggregation."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import median_high

from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defence import Doubt, Measured, Measurement, Method, Planting, Verdict
from coward.defence.registry import DEFAULT_BUDGET, is_weak
from coward.detection.answers import Answers
from coward.detection.detector import CALIBRATION_ROUNDS, SKETCH, WITHDRAWAL, Detector
from coward.detection.parameters import FEW_SITES, Parameters
from coward.detection.signals import COLLISION, CONTRIBUTION, DIRECTION, RECORD, SIZE, collision, contribution, size
from coward.detection.sketches import ANSWERS, Sketcher
from coward.detection.state import History
from coward.errors import check_names, check_number
from coward.keyed import Keyed
from coward.network import Network
from coward.network.changes import Broadcast, Changes
from coward.network.layers import matrices
from coward.states import State
from coward.watermark.removal import remove
from coward.watermark.secret import SecretWatermark
from coward.watermark.subspace import TaskSubspace

CLIPPING = "clipping"
LONGEST = 1.5  # times the median norm: of an accepted update
REACH = 3.0  # median absolute deviations: of a running statistic. The median alone would ignore an unusual scanner
CONTRAST = 3.0  # times the median: of the first running variance


class Default(Method):
    def __init__(
        self,
        network: Network,
        keyed: Keyed,
        watermark: SecretWatermark | None,
        parameters: Parameters,
        without: str | None,
    ) -> None:
        self.watermark = watermark
        self.fingerprint = watermark.fingerprint if watermark else keyed.tag("fingerprint").hex()
        if watermark:
            self.planting_set, self.marks = watermark.planting_set, watermark.marks
            self._answers = Answers(network, keyed, watermark.planting_set.images)
        self._subspace, self._sketcher = TaskSubspace(network, keyed), Sketcher(network, keyed)
        self._matrices = matrices(network)
        self._sent: tuple[Planting, Broadcast] | None = None
        self._unused = {without: "it is switched off"} if without else {}
        if not self._sketcher.has_hidden_layers:
            self._unused[DIRECTION] = "no hidden layer is trained"
            if network.schema.base and self._matrices:
                self._unused[COLLISION] = "a backdoor cannot collide with a watermark where only the head is trained"
            if network.num_classes < contribution.FEWEST_CLASSES:
                self._unused[CONTRIBUTION] = "the head of two classes shows no target"
        if not watermark:
            self._unused[COLLISION] = "no watermark applies to this kind of model"
        self._detector = Detector(parameters, self._sketcher.dense, self._unused, network.device)

    @property
    def plants(self) -> bool:
        return COLLISION not in self._unused

    def load_history(self, saved: State) -> History:
        return History.load(saved)

    def save_history(self, history: History) -> State:
        return history.save()

    def plant(self, state: State, history: History) -> Planting:
        if not (self.watermark and self.plants):
            return Planting(state)
        broadcast = self.watermark.plant(state, history.subspace, history.rounds)
        strength = self.watermark.planting_set.retention(self._answers.sent(broadcast)[ANSWERS])
        return Planting(broadcast, strength=strength)

    def clean(self, state: State, history: History, inputs: Tensor | None) -> State:
        if not (self.watermark and (self.plants or history.subspace)):  # a subspace is learned only for planting
            return state
        if inputs is None:
            return self.watermark.unplant(state, history.subspace, history.rounds)
        return remove(self.network, state, self.marks, inputs)

    def measure(self, state: State, planting: Planting, history: History) -> Measurement:
        if self._sent is None or self._sent[0] is not planting:
            self._sent = planting, Broadcast(planting.broadcast, self.network.device)
        changes = Changes(state, self._sent[1], self._matrices)
        scores, answers = {SIZE: size.largest_change(changes, self._sent[1])}, {}
        if self.watermark:
            sent, returned = self._answers.compare(planting.broadcast, state | changes.after)
            answers = {key: returned[key] - sent[key] for key in sent}
            scores[COLLISION] = collision.rise(sent[ANSWERS], returned[ANSWERS], self.watermark.planting_set.labels)
        sketches = {SKETCH: self._sketcher(changes, answers)}
        if not all(sketch.isfinite().all() for sketch in sketches[SKETCH].values()):
            return Measurement({SIZE: math.nan})
        if self.plants:
            sketches[TaskSubspace.name] = self._subspace.sketch(changes)
        lengths = (length for name, length in changes.lengths.items() if name in self.network.schema.parameters)
        return Measurement(scores, sketches=sketches, norm=math.hypot(*lengths))

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: History
    ) -> tuple[dict[str, Verdict], History]:
        notes = ["the watermark is weak"] * is_weak(planting.strength)
        influences = {}
        if self.planting_set and CONTRIBUTION not in self._unused and any(item["norm"] for item in evidence.values()):
            influences = self._sketcher.influences(planting.broadcast, self.planting_set.images)
        verdicts, history = self._detector.judge(evidence, excluded, history, influences, notes)
        passed = [site for site, item in evidence.items() if item["norm"] and site not in excluded]
        sketches = [
            evidence[site]["sketches"].get(TaskSubspace.name, {}) for site in passed if not verdicts[site].flagged
        ]
        return verdicts, replace(history, subspace=self._subspace.learn(history.subspace, sketches))

    def shares(self, updates: Updates, step: float, history: History) -> dict[str, float]:
        """No site's length or weight lets it outweigh all the others together."""
        # Sites that send the broadcast back, or nearly, must not stop the rest.
        pool = [norm for norm in updates.norms.values() if norm > 0]
        pool += history.norms if len(pool) < FEW_SITES else []
        weights = aggregation.capped(updates.weights, 1 / (1 + LONGEST))
        bound = LONGEST * median_high(pool or [0.0])
        return aggregation.clipped_shares(weights, updates.norms, step, bound)

    def combine(self, updates: Updates, step: float, history: History) -> State:
        return aggregation.robust_sum(updates, step, self.shares(updates, step, history), REACH, CONTRAST)

    def forget(self, site: str, history: History) -> History:
        return replace(history, reference=[entry for entry in history.reference if entry.site != site])

    def protection(self, strength: float | None, history: History) -> dict[str, str]:
        faults = {COLLISION: "the watermark has not taken"} if is_weak(strength) else {}
        if history.rounds and len(history.model.sites) < FEW_SITES:
            faults |= dict.fromkeys((DIRECTION, CONTRIBUTION), f"it takes {FEW_SITES} sites to tell which is apart")
        return dict.fromkeys((COLLISION, DIRECTION, CONTRIBUTION, CLIPPING, WITHDRAWAL), "") | faults | self._unused

    def condition(self, strength: float | None, history: History) -> str:
        """The watermark is planted a little at a time, so it counts as weak only once the rest is ready."""
        if history.rounds < CALIBRATION_ROUNDS:
            return "calibrating"
        return "weak" if is_weak(strength) else "active"

    def doubts(self, history: History) -> list[Doubt]:
        return history.doubts


def build(
    network: Network,
    key: bytes,
    *,
    false_positive_budget: float = DEFAULT_BUDGET,
    planting_images: Tensor | None = None,
    planting_labels: Tensor | None = None,
    without: str | None = None,
) -> Default:
    """`without` leaves out one signal, or withdrawal, for an ablation."""
    check_number("false_positive_budget", false_positive_budget, 1e-9, 0.5)
    check_names("signal", [without] if without else [], [COLLISION, DIRECTION, CONTRIBUTION, RECORD, WITHDRAWAL])
    keyed = Keyed(key)
    applies = planting_images is not None or (network.classifies and network.kind.has_watermark)
    watermark = SecretWatermark(network, keyed, planting_images, planting_labels) if applies else None
    return Default(network, keyed, watermark, Parameters(budget=false_positive_budget), without)
