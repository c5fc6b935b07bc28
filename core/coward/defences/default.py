"""`coward`: a watermark made from the key, thresholds learned from the federation, and clipped aggregation."""

from collections.abc import Collection, Mapping
from statistics import median_low

from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defence import Measurement, Method, Planting
from coward.defences import DEFAULT_BUDGET, is_weak
from coward.defences.history import History
from coward.defences.judgement import FEW_SITES, Judgement, Panel
from coward.errors import InputError, check_names, check_number
from coward.hindsight import Doubt
from coward.network import Network
from coward.signals import record
from coward.signals.collision import Collision
from coward.signals.direction import Direction
from coward.states import State, StateView, unnest
from coward.verdict import Evidence, Verdict
from coward.watermark.footprint import Footprint
from coward.watermark.keyed import Keyed
from coward.watermark.secret import SecretWatermark

NORM_BOUND = 1.5  # times the median norm


class Default(Method):
    def __init__(self, watermark: SecretWatermark, footprint: Footprint, panel: Panel) -> None:
        self.watermark = watermark
        self.planting_set = watermark.planting_set
        self.marks = watermark.marks
        self.fingerprint = watermark.fingerprint
        self._footprint = footprint
        self._panel = panel

    def plant(self, state: State, history: StateView) -> Planting:
        past = self._read(history)
        return self.watermark.plant(state, past.footprint, past.rounds)

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        readings = {
            signal.name: signal.measure(state, planting, unnest(f"memory/{signal.name}", history))
            for signal in self._panel.signals
        }
        suspected = (reading.suspected_class for reading in readings.values() if reading.suspected_class is not None)
        traces = {name: reading.trace for name, reading in readings.items()}
        return Measurement(
            scores={name: reading.score for name, reading in readings.items() if reading.score is not None},
            suspected_class=next(suspected, None),
            traces=traces | {Footprint.name: self._footprint.trace(state, planting.broadcast)},
        )

    def judge(
        self, evidence: Mapping[str, Evidence], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        judgement = Judgement(self._panel, self._read(history), evidence, excluded)
        return judgement.verdicts(planting.strength), judgement.history(self._footprint).save()

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        norms = updates.norms()
        # Sites that send the broadcast back must not stop the rest.
        pool = [norm for norm in norms.values() if norm > 0]
        if len(pool) < FEW_SITES:
            pool += self._read(history).norms
        return aggregation.clipped_mean(updates, step, norms, NORM_BOUND * median_low(pool or [0.0]))

    def condition(self, strength: float | None, history: StateView) -> str:
        """The watermark is planted a little at a time, so it counts as weak only once the rest is ready."""
        if not self._read(history).calibrated:
            return "calibrating"
        return "weak" if is_weak(strength) else "active"

    def doubts(self, history: StateView) -> list[Doubt]:
        return self._read(history).doubts

    def _read(self, history: StateView) -> History:
        return History.load(self._panel.signals, history)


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
    return Default(watermark, Footprint(network, keyed), Panel(signals, without != record.NAME, false_positive_budget))
