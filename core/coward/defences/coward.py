"""`coward`: a watermark made from the key, thresholds learned from the federation, and clipped aggregation."""

from collections.abc import Collection, Mapping
from statistics import median_low

from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defence import Doubt, Measured, Measurement, Method, Planting, Verdict
from coward.defences import DEFAULT_BUDGET, is_weak
from coward.detection.decision import FEW_SITES, Judgement, Panel
from coward.detection.signals import record
from coward.detection.signals.collision import Collision
from coward.detection.signals.direction import Direction
from coward.detection.state import History
from coward.errors import InputError, check_names, check_number
from coward.network import Network
from coward.states import State
from coward.watermark.keyed import Keyed
from coward.watermark.secret import SecretWatermark
from coward.watermark.subspace import TaskSubspace

NORM_BOUND = 1.5  # times the median norm


class Default(Method):
    def __init__(self, watermark: SecretWatermark, subspace: TaskSubspace, panel: Panel) -> None:
        self.watermark = watermark
        self.planting_set = watermark.planting_set
        self.marks = watermark.marks
        self.fingerprint = watermark.fingerprint
        self._subspace = subspace
        self._panel = panel

    def load_history(self, saved: State) -> History:
        return History.load(self._panel.signals, saved)

    def save_history(self, history: History) -> State:
        return history.save()

    def plant(self, state: State, history: History) -> Planting:
        return self.watermark.plant(state, history.subspace, history.rounds)

    def measure(self, state: State, planting: Planting, history: History) -> Measurement:
        readings = {
            signal.name: signal.measure(state, planting, history.memories[signal.name])
            for signal in self._panel.signals
        }
        suspected = (reading.suspected_class for reading in readings.values() if reading.suspected_class is not None)
        sketches = {name: reading.sketch for name, reading in readings.items()}
        return Measurement(
            scores={name: reading.score for name, reading in readings.items() if reading.score is not None},
            suspected_class=next(suspected, None),
            sketches=sketches | {TaskSubspace.name: self._subspace.sketch(state, planting.broadcast)},
        )

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: History
    ) -> tuple[dict[str, Verdict], History]:
        judgement = Judgement(self._panel, history, evidence, excluded)
        return judgement.verdicts(planting.strength), judgement.history(self._subspace)

    def combine(self, updates: Updates, step: float, history: History) -> State:
        norms = updates.norms()
        # Sites that send the broadcast back must not stop the rest.
        pool = [norm for norm in norms.values() if norm > 0]
        if len(pool) < FEW_SITES:
            pool += history.norms
        return aggregation.clipped_mean(updates, step, norms, NORM_BOUND * median_low(pool or [0.0]))

    def condition(self, strength: float | None, history: History) -> str:
        """The watermark is planted a little at a time, so it counts as weak only once the rest is ready."""
        if not history.calibrated:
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
    """`without` leaves out one signal, for an ablation."""
    check_number("false_positive_budget", false_positive_budget, 1e-9, 0.5)
    check_names("signal", [without] if without else [], [Collision.name, Direction.name, record.NAME])
    keyed = Keyed(key)
    watermark = SecretWatermark(network, keyed, planting_images, planting_labels)
    signals = [
        item for item in (Collision(watermark), Direction(network, keyed)) if item.applies and item.name != without
    ]
    if not signals:
        raise InputError(f"without {without}, no signal applies to this model")
    return Default(
        watermark, TaskSubspace(network, keyed), Panel(signals, without != record.NAME, false_positive_budget)
    )
