"""What the default defence has learned from a federation, and its form as tensors."""

import json
from dataclasses import asdict, dataclass, field

from coward.defence import Doubt
from coward.detection.calibration import Baseline
from coward.detection.contributions import Summed
from coward.detection.decision import Model, Site
from coward.detection.reference import Entry
from coward.states import State, StateView, nest, pack, unnest, unpack


@dataclass(frozen=True, kw_only=True)
class History:
    rounds: int = 0
    norms: list[float] = field(default_factory=list)
    """Each recent round's median."""
    model: Model = field(default_factory=Model)
    reference: list[Entry] = field(default_factory=list)
    sums: dict[str, Summed] = field(default_factory=dict)
    subspace: State = field(default_factory=dict)
    accepted: dict[str, list[int]] = field(default_factory=dict)
    """For each site with a sum, the latest rounds in which it was."""
    doubts: list[Doubt] = field(default_factory=list)

    def save(self) -> State:
        notes = {
            "rounds": self.rounds,
            "norms": self.norms,
            **asdict(self.model),
            "reference": [entry.site for entry in self.reference],
            "sums": {site: summed.count for site, summed in self.sums.items()},
            "accepted": self.accepted,
            "doubts": [asdict(doubt) for doubt in self.doubts],
        }
        saved = {"notes": pack(json.dumps(notes)), **nest("subspace", self.subspace)}
        for number, entry in enumerate(self.reference):
            saved |= nest(f"reference/{number}", entry.sketch)
        for number, summed in enumerate(self.sums.values()):
            saved |= nest(f"long/{number}", summed.long) | nest(f"short/{number}", summed.short)
        return saved

    @classmethod
    def load(cls, saved: StateView) -> "History":
        if not saved:
            return cls()
        notes = json.loads(unpack(saved["notes"]))
        baselines = {
            name: Baseline(item["location"], tuple(item["deviations"])) for name, item in notes["baselines"].items()
        }
        return cls(
            rounds=notes["rounds"],
            norms=notes["norms"],
            model=Model(baselines, {name: Site(**site) for name, site in notes["sites"].items()}),
            reference=[
                Entry(site, unnest(f"reference/{number}", saved)) for number, site in enumerate(notes["reference"])
            ],
            sums={
                site: Summed(unnest(f"long/{number}", saved), unnest(f"short/{number}", saved), count)
                for number, (site, count) in enumerate(notes["sums"].items())
            },
            subspace=unnest("subspace", saved),
            accepted=notes["accepted"],
            doubts=[Doubt(**doubt) for doubt in notes["doubts"]],
        )
