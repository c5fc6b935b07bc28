"""What the default defence has learned from a federation, and its form as tensors."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import torch

from coward.defence import Doubt
from coward.detection.calibration import Baseline
from coward.detection.hindsight import Early
from coward.detection.signals import Signal
from coward.detection.signals.record import Record
from coward.detection.size_effects import SizeEffects
from coward.detection.trend import Trend
from coward.states import State, StateView, nest, pack, unnest, unpack

_FIRST_NOTES: dict[str, Any] = {
    "rounds": 0,
    "statures": {},
    "record": {},
    "habits": {},
    "latest": [],
    "early": [],
    "doubts": [],
}


@dataclass(frozen=True, kw_only=True)
class History:
    """`baselines`, `trends` and `memories` are keyed by signal."""

    rounds: int
    norms: list[float]
    """Each recent round's median."""
    baselines: dict[str, Baseline]
    trends: dict[str, Trend]
    memories: dict[str, State]
    subspace: State
    size_effects: SizeEffects
    record: Record
    early: list[Early]
    doubts: list[Doubt]
    offsets: dict[str, dict[str, float]]
    previous_sites: list[str]

    @property
    def calibrated(self) -> bool:
        return all(baseline.calibrated for baseline in self.baselines.values())

    def save(self) -> State:
        notes = {
            "rounds": self.rounds,
            "statures": self.size_effects.known,
            "record": self.record.sums,
            "early": self.early,
            "habits": self.offsets,
            "latest": self.previous_sites,
        }
        saved = {
            "notes": pack(json.dumps(notes | {"doubts": [astuple(doubt) for doubt in self.doubts]})),
            "norms": torch.tensor(self.norms, dtype=torch.float64),
            **nest("footprint", self.subspace),
        }
        for name, baseline in self.baselines.items():
            saved |= nest(name, baseline.save()) | nest(f"memory/{name}", self.memories[name])
            saved[f"trend/{name}"] = self.trends[name].seen
        return saved

    @classmethod
    def load(cls, signals: Sequence[Signal], saved: StateView) -> "History":
        notes = json.loads(unpack(saved["notes"])) if saved else _FIRST_NOTES
        return cls(
            rounds=notes["rounds"],
            norms=saved["norms"].tolist() if saved else [],
            baselines={signal.name: Baseline.load(signal.scale, unnest(signal.name, saved)) for signal in signals},
            trends={signal.name: Trend.load(signal.scale, saved.get(f"trend/{signal.name}")) for signal in signals},
            memories={signal.name: unnest(f"memory/{signal.name}", saved) for signal in signals},
            subspace=unnest("footprint", saved),
            size_effects=SizeEffects(notes["statures"]),
            record=Record(notes["record"]),
            offsets=notes["habits"],
            previous_sites=notes["latest"],
            early=notes["early"],
            doubts=[Doubt(*doubt) for doubt in notes["doubts"]],
        )
