"""`coward`: a watermark made from the key, thresholds learned from the federation, and clipped aggregation."""

from collections.abc import Collection, Mapping
from statistics import median_low

import torch
from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.calibration import Baseline
from coward.defence import Measurement, Method, Planting
from coward.defences import DEFAULT_BUDGET, is_weak
from coward.errors import check_number
from coward.network import Network
from coward.signals import Signal
from coward.signals.collision import Collision
from coward.signals.direction import Direction
from coward.states import State, StateView, nest, unnest
from coward.verdict import Evidence, Verdict
from coward.watermark.keyed import Keyed
from coward.watermark.secret import SecretWatermark

NORM_BOUND = 1.5  # times the median norm
NORMS_KEPT = 5
FEW_SITES = 3  # below this, a round's own median may be an attacker's


class Default(Method):
    def __init__(self, watermark: SecretWatermark, signals: list[Signal], budget: float) -> None:
        self.watermark = watermark
        self.planting_set = watermark.planting_set
        self.marks = watermark.marks
        self.fingerprint = watermark.fingerprint
        self._signals = signals
        self._budget = budget / len(signals)  # any one signal flags, so their false positives add up

    def plant(self, state: State, history: StateView) -> Planting:
        return self.watermark.plant(state)

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        readings = {signal.name: signal.measure(state, planting, _memory(signal, history)) for signal in self._signals}
        return Measurement(
            scores={name: reading.score for name, reading in readings.items() if reading.score is not None},
            traces={name: reading.trace for name, reading in readings.items()},
        )

    def judge(
        self, evidence: Mapping[str, Evidence], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        baselines = self._baselines(history)
        counted = [name for name in evidence if name not in excluded]

        def scores(signal: str) -> list[float]:
            return [evidence[name]["scores"][signal] for name in counted if signal in evidence[name]["scores"]]

        limits = {signal: baseline.threshold(scores(signal), self._budget) for signal, baseline in baselines.items()}
        thresholds = {signal: limit for signal, limit in limits.items() if limit is not None}
        calibrated = all(baseline.calibrated for baseline in baselines.values())
        caveats = {
            "still calibrating": not calibrated,
            "the watermark is weak": is_weak(planting.strength),
            f"thresholds are unreliable with fewer than {FEW_SITES} sites": len(counted) < FEW_SITES,
        }
        notes = [caveat for caveat, applies in caveats.items() if applies]
        verdicts = {name: _verdict(item, thresholds, calibrated, notes) for name, item in evidence.items()}

        passed = [evidence[name] for name in counted if not verdicts[name].flagged]
        bars = {signal: baseline.ordinary_below(scores(signal), self._budget) for signal, baseline in baselines.items()}
        ordinary = [item for item in passed if all(score <= bars[signal] for signal, score in item["scores"].items())]
        taught = {"norms": _norms_after(history, [item["norm"] for item in passed])}
        for signal in self._signals:
            taught |= nest(signal.name, baselines[signal.name].after(scores(signal.name), self._budget).save())
            traces = [item["traces"][signal.name] for item in ordinary]
            taught |= nest(f"memory/{signal.name}", signal.learn(_memory(signal, history), traces))
        return verdicts, taught

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        norms = updates.norms()
        # Sites that send the broadcast back must not stop the rest.
        pool = [norm for norm in norms.values() if norm > 0]
        if len(pool) < FEW_SITES:
            pool += _recent_norms(history)
        return aggregation.clipped_mean(updates, step, norms, NORM_BOUND * median_low(pool or [0.0]))

    def condition(self, strength: float | None, history: StateView) -> str:
        if is_weak(strength):
            return "weak"
        return "active" if all(baseline.calibrated for baseline in self._baselines(history).values()) else "calibrating"

    def _baselines(self, history: StateView) -> dict[str, Baseline]:
        return {signal.name: Baseline.load(signal.scale, unnest(signal.name, history)) for signal in self._signals}


def _memory(signal: Signal, history: StateView) -> State:
    return unnest(f"memory/{signal.name}", history)


def _verdict(evidence: Evidence, limits: dict[str, float], calibrated: bool, notes: list[str]) -> Verdict:
    scores = evidence["scores"]
    thresholds = {signal: limit for signal, limit in limits.items() if signal in scores}
    above = [signal for signal, limit in thresholds.items() if scores[signal] > limit]
    findings = [
        f"{signal} {scores[signal]:.3g} is {'above' if above else 'within'} its threshold of {thresholds[signal]:.3g}"
        for signal in above or thresholds
    ]
    return Verdict(
        flagged=bool(above),
        reason="; ".join(findings + notes),
        scores=dict(scores),
        thresholds=thresholds,
        suspected_class=evidence["suspected_class"] if above else None,
        calibrated=calibrated,
    )


def _recent_norms(history: StateView) -> list[float]:
    return history["norms"].tolist() if "norms" in history else []


def _norms_after(history: StateView, norms: list[float]) -> Tensor:
    """Each recent round's median norm."""
    moved = [norm for norm in norms if norm > 0]
    latest = [median_low(moved)] if moved else []
    return torch.tensor((_recent_norms(history) + latest)[-NORMS_KEPT:], dtype=torch.float64)


def build(
    network: Network,
    key: bytes,
    *,
    false_positive_budget: float = DEFAULT_BUDGET,
    planting_images: Tensor | None = None,
    planting_labels: Tensor | None = None,
) -> Default:
    check_number("false_positive_budget", false_positive_budget, 1e-9, 0.5)
    watermark = SecretWatermark(network, Keyed(key), planting_images, planting_labels)
    signals = [Collision(watermark), Direction(network, Keyed(key))]
    return Default(watermark, [signal for signal in signals if signal.applies], false_positive_budget)
