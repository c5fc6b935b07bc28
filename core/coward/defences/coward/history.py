"""What the default defence has learned from a federation, and its form as tensors."""

import json
from dataclasses import asdict, dataclass, field

from coward.defence import Doubt, Roster
from coward.defences.coward.reference import Entry
from coward.defences.coward.sketches import Summed
from coward.defences.coward.standing import Standing
from coward.states import State, StateView, nest, pack, unnest, unpack


@dataclass(frozen=True, kw_only=True)
class Site:
    standing: Standing = Standing.TAKING_PART
    seen: int = 0
    """The last round in which it took part."""
    levels: dict[str, float] = field(default_factory=dict)
    """What the calibration remembers of it, for each signal."""
    accepted: list[int] = field(default_factory=list)
    """The latest rounds in which its update was."""


@dataclass(frozen=True, kw_only=True)
class History:
    rounds: int = 0
    norms: list[float] = field(default_factory=list)
    """Each recent round's median."""
    sites: dict[str, Site] = field(default_factory=dict)
    recent: dict[str, list[float]] = field(default_factory=dict)
    """For each signal, the scores of the latest accepted updates."""
    reference: list[Entry] = field(default_factory=list)
    sums: dict[str, Summed] = field(default_factory=dict)
    subspace: State = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    present: int = 0
    """The size of the latest round's roster."""
    in_a_crowd: bool = False
    roster: Roster = field(default_factory=Roster)
    """For the round that is about to be judged. It is not saved."""

    def save(self) -> State:
        notes = {name: getattr(self, name) for name in _PLAIN} | {
            "sites": {name: vars(site) for name, site in self.sites.items()},
            "reference": [entry.site for entry in self.reference],
            "sums": {site: summed.count for site, summed in self.sums.items()},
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
        return cls(
            **{name: notes[name] for name in _PLAIN},
            sites={
                name: Site(**site | {"standing": Standing(site["standing"])}) for name, site in notes["sites"].items()
            },
            reference=[
                Entry(site, unnest(f"reference/{number}", saved)) for number, site in enumerate(notes["reference"])
            ],
            sums={
                site: Summed(unnest(f"long/{number}", saved), unnest(f"short/{number}", saved), count)
                for number, (site, count) in enumerate(notes["sums"].items())
            },
            subspace=unnest("subspace", saved),
            doubts=[Doubt(**doubt) for doubt in notes["doubts"]],
        )


_PLAIN = ("rounds", "norms", "recent", "present", "in_a_crowd")
