"""`coward`: a watermark made from the key, sites judged by all that they send, and clipped aggregation."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import median_high

from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defence import Doubt, Measured, Measurement, Method, Planting, Roster, Verdict
from coward.defence.registry import DEFAULT_BUDGET, UNPROTECTED, WITHDRAWAL, is_weak
from coward.defences.coward import signals, size
from coward.defences.coward.answers import Answers
from coward.defences.coward.calibration import FEWEST_SITES
from coward.defences.coward.config import CLIPPING, COLLISION, SIZE, SWITCHES, VALUES, Config
from coward.defences.coward.history import History
from coward.defences.coward.judging import SKETCH, Judge
from coward.defences.coward.signals import collision
from coward.defences.coward.signals.signal import Traits
from coward.defences.coward.sketches import Sketcher
from coward.errors import check_names, check_number
from coward.keyed import Keyed
from coward.network import Network
from coward.network.changes import Broadcast, Changes
from coward.network.layers import matrices
from coward.states import State
from coward.watermark.removal import remove
from coward.watermark.secret import SecretWatermark
from coward.watermark.subspace import TaskSubspace

CALIBRATION_ROUNDS = 5
"""For so long the watermark builds up, and the state is `calibrating`. No verdict depends on it."""


class Default(Method):
    def __init__(self, network: Network, keyed: Keyed, watermark: SecretWatermark | None, config: Config) -> None:
        self.watermark = watermark
        self.fingerprint = watermark.fingerprint if watermark else keyed.tag("fingerprint").hex()
        if watermark:
            self.planting_set, self.marks = watermark.planting_set, watermark.marks
            self._answers = Answers(network, watermark.planting_set.images)
        self._subspace, self._sketcher = TaskSubspace(network, keyed), Sketcher(network, keyed)
        self._matrices = matrices(network)
        self._sent: tuple[Planting, Broadcast] | None = None
        classes = network.num_classes if self._sketcher.has_head else 0
        self._config = config
        self._traits = Traits(
            classes=classes if network.num_classes > 2 else 2 * network.has_flat_output,
            has_hidden_layers=self._sketcher.has_hidden_layers,
            has_base=bool(network.schema.base and self._matrices),
            has_watermark=watermark is not None,
            table_columns=self._sketcher.table_columns,
        )
        self._judge = Judge(config, self._traits, network.device)

    @property
    def plants(self) -> bool:
        return not signals.faults(self._traits, self._config)[COLLISION]

    def load_history(self, saved: State) -> History:
        return History.load(saved)

    def save_history(self, history: History) -> State:
        return history.save()

    def plant(self, state: State, history: History) -> Planting:
        if not (self.watermark and self.plants):
            return Planting(state)
        broadcast = self.watermark.plant(state, history.subspace, history.rounds)
        strength = self.watermark.planting_set.retention(self._answers.sent(broadcast))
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
        scores = {SIZE: size.largest_change(changes, self._sent[1])}
        if self.watermark and self.plants:
            sent, returned = self._answers.compare(planting.broadcast, state | changes.after)
            scores[COLLISION] = collision.rise(sent, returned, self.watermark.planting_set.labels)
        sketches = {SKETCH: self._sketcher(changes)}
        if not all(sketch.isfinite().all() for sketch in sketches[SKETCH].values()):
            return Measurement({SIZE: math.nan})
        if self.plants:
            sketches[TaskSubspace.name] = self._subspace.sketch(changes)
        lengths = (length for name, length in changes.lengths.items() if name in self.network.schema.parameters)
        return Measurement(scores, sketches=sketches, norm=math.hypot(*lengths))

    def enrol(self, roster: Roster, history: History) -> History:
        return replace(history, roster=roster)

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: History
    ) -> tuple[dict[str, Verdict], History]:
        influences = {}
        if self.planting_set and any(item["norm"] for item in evidence.values()):
            influences = self._sketcher.influences(planting.broadcast, self.planting_set.images)
        calibrated = history.rounds >= CALIBRATION_ROUNDS
        verdicts, history = self._judge(evidence, excluded, history, influences)
        notes = ["still calibrating"] * (not calibrated) + ["the watermark is weak"] * is_weak(planting.strength)
        notes += [f"thresholds are unreliable with fewer than {FEWEST_SITES} sites"] * (history.present < FEWEST_SITES)
        verdicts = {
            site: replace(verdict, reason="; ".join([verdict.reason, *notes]), calibrated=calibrated)
            for site, verdict in verdicts.items()
        }
        passed = [site for site, item in evidence.items() if item["norm"] and site not in excluded]
        sketches = [
            evidence[site]["sketches"].get(TaskSubspace.name, {}) for site in passed if not verdicts[site].flagged
        ]
        return verdicts, replace(history, subspace=self._subspace.learn(history.subspace, sketches))

    def shares(self, updates: Updates, step: float, history: History) -> dict[str, float]:
        """No site's length or weight lets it outweigh all the others together."""
        # Sites that send the broadcast back, or nearly, must not stop the rest.
        pool = [norm for norm in updates.norms.values() if norm > 0]
        pool += history.norms if len(pool) < FEWEST_SITES else []
        weights = aggregation.capped(updates.weights, 1 / (1 + self._config.longest))
        bound = self._config.longest * median_high(pool or [0.0]) if self._config.uses(CLIPPING) else math.inf
        return aggregation.clipped_shares(weights, updates.norms, step, bound)

    def combine(self, updates: Updates, step: float, history: History) -> State:
        shares = self.shares(updates, step, history)
        return aggregation.robust_sum(updates, step, shares, self._config.reach, self._config.contrast)

    def forget(self, site: str, history: History) -> History:
        return replace(history, reference=[entry for entry in history.reference if entry.site != site])

    def protection(self, strength: float | None, history: History) -> dict[str, str]:
        traits = replace(self._traits, in_a_crowd=history.in_a_crowd)
        faults = signals.faults(traits, self._config)
        if not signals.at_work(traits, self._config):
            why = "with two classes " * (traits.classes == 2) + "no signal can tell a poisoner from an unusual site"
            faults = {name: fault or "it cannot keep a site out alone" for name, fault in faults.items()}
            faults[UNPROTECTED] = why
        elif history.rounds and history.present < FEWEST_SITES:
            few = f"it takes {FEWEST_SITES} sites to tell which is apart"
            faults = {name: fault or few * (name != COLLISION) for name, fault in faults.items()}
        if is_weak(strength):
            faults[COLLISION] = faults[COLLISION] or "the watermark has not taken"
        if traits.table_columns is None:
            del faults[VALUES]
        return faults | {
            rule: "" if self._config.uses(rule) else "it is switched off" for rule in (CLIPPING, WITHDRAWAL)
        }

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
    """`without` leaves out one rule, for an ablation."""
    check_number("false_positive_budget", false_positive_budget, 1e-9, 0.5)
    check_names("rule", left_out := [without] if without else [], SWITCHES)
    keyed = Keyed(key)
    applies = planting_images is not None or (network.classifies and network.kind.has_watermark)
    watermark = SecretWatermark(network, keyed, planting_images, planting_labels) if applies else None
    return Default(network, keyed, watermark, Config(budget=false_positive_budget, without=left_out))
