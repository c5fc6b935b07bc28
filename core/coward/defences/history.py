"""What the default defence has learned from a federation, and its form as tensors."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import torch

from coward.calibration import UPDATES_NEEDED, Baseline
from coward.hindsight import Doubt, Early
from coward.signals import Signal
from coward.signals.record import Record
from coward.states import State, StateView, nest, pack, unnest, unpack
from coward.statures import Statures
from coward.trend import Trend


@dataclass(frozen=True, kw_only=True)
class History:
    """`baselines`, `trends` and `memories` are keyed by signal."""

    rounds: int
    norms: list[float]
    """Each recent round's median."""
    baselines: dict[str, Baseline]
    trends: dict[str, Trend]
    memories: dict[str, State]
    footprint: State
    statures: Statures
    record: Record
    early: list[Early]
    doubts: list[Doubt]
    habits: dict[str, dict[str, float]]
    latest: list[str]
    """The sites of the last round. An earlier release kept none, and then any site may have been one."""

    @property
    def calibrated(self) -> bool:
        return all(baseline.calibrated for baseline in self.baselines.values())

    def save(self) -> State:
        notes = {
            "rounds": self.rounds,
            "statures": self.statures.known,
            "record": self.record.sums,
            "early": self.early,
            "habits": self.habits,
            "latest": self.latest,
        }
        saved = {
            "notes": pack(json.dumps(notes | {"doubts": [astuple(doubt) for doubt in self.doubts]})),
            "norms": torch.tensor(self.norms, dtype=torch.float64),
            **nest("footprint", self.footprint),
        }
        for name, baseline in self.baselines.items():
            saved |= nest(name, baseline.save()) | nest(f"memory/{name}", self.memories[name])
            saved[f"trend/{name}"] = self.trends[name].seen
        return saved

    @classmethod
    def load(cls, signals: Sequence[Signal], saved: StateView) -> "History":
        notes = json.loads(unpack(saved["notes"])) if "notes" in saved else {}
        baselines = {signal.name: Baseline.load(signal.scale, unnest(signal.name, saved)) for signal in signals}
        return cls(
            rounds=notes.get("rounds", 0),
            norms=saved["norms"].tolist() if "norms" in saved else [],
            baselines=baselines if notes else _upgraded(baselines),
            trends={signal.name: Trend.load(signal.scale, saved.get(f"trend/{signal.name}")) for signal in signals},
            memories={signal.name: unnest(f"memory/{signal.name}", saved) for signal in signals},
            footprint=unnest("footprint", saved),
            statures=Statures(notes.get("statures", {})),
            record=Record(notes.get("record", {})),
            habits=notes.get("habits", {}),
            latest=notes.get("latest", []),
            early=notes.get("early", []),
            doubts=[Doubt(*doubt) for doubt in notes.get("doubts", [])],
        )


def _upgraded(baselines: dict[str, Baseline]) -> dict[str, Baseline]:
    """A history with no notes measured collision on another scale.

    Its level is found again in the next round, and its spread starts wide and narrows as new scores come in.
    """
    if (old := baselines.get("collision")) is None:
        return baselines
    wide = (old.scale.early_spread,) * min(len(old.deviations), UPDATES_NEEDED)
    return baselines | {"collision": replace(old, level=None, deviations=wide)}
