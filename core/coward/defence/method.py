"""The steps in which defences differ."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.defence.verdict import Doubt, Measured, Verdict
from coward.network import Network
from coward.states import State
from coward.watermark.planting_set import PlantingSet
from coward.watermark.removal import Mark, remove


@dataclass(frozen=True)
class Planting:
    """A broadcast, with what the server keeps to itself about it."""

    broadcast: State
    secrets: State = field(default_factory=dict)
    strength: float | None = None
    """The share of watermark images to which the broadcast model gives the watermark's label."""


@dataclass(frozen=True)
class Measurement:
    scores: dict[str, float] = field(default_factory=dict)
    suspected_class: int | None = None
    sketches: dict[str, State] = field(default_factory=dict)
    norm: float | None = None
    """Of the update, over parameters, if the method has computed it on the way."""


@dataclass(frozen=True)
class Roster:
    """Who belongs to the federation in this round."""

    sites: Collection[str] | None = None
    """Those that could have been chosen, if the caller knows. A site that is absent or in quarantine is not one."""
    trusted: Collection[str] = ()
    """Those whose verdicts are recorded, and not acted on."""


class Method:
    """A defence's own steps. None of them keeps anything: what must last goes into the history that `judge` returns.

    A history is a dict of tensors, unless `load_history` and `save_history` give it a type of its own.
    As it stands this is the defence `none`, plain federated averaging.
    """

    name = "none"
    """`build_method` sets it."""
    network: Network
    """And this, the working copy of the model that it was built with."""
    fingerprint = ""
    """Tells apart histories and plantings that cannot be exchanged, such as those of two keys."""
    planting_set: PlantingSet | None = None
    marks: Sequence[Mark] = ()
    """The triggers that planting leaves in the model."""

    @property
    def plants(self) -> bool:
        return type(self).plant is not Method.plant

    def load_history(self, saved: State) -> Any:
        """`saved` is empty before the first round."""
        return saved

    def save_history(self, history: Any) -> State:
        return dict(history)

    def plant(self, state: State, history: Any) -> Planting:
        return Planting(state)

    def measure(self, state: State, planting: Planting, history: Any) -> Measurement:
        return Measurement()

    def enrol(self, roster: Roster, history: Any) -> Any:
        """The history that `judge` is about to get, for a method that takes the `roster` into account."""
        return history

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: Any
    ) -> tuple[dict[str, Verdict], Any]:
        """Verdicts, and the history as this round leaves it. An excluded site has no effect on others or on that."""
        return {name: Verdict(flagged=False, reason="no defence", calibrated=False) for name in evidence}, {}

    def combine(self, updates: Updates, step: float, history: Any) -> State:
        return aggregation.mean(updates, step)

    def clean(self, state: State, history: Any, inputs: Tensor | None) -> State:
        """`state` without its `marks`. `inputs` are the task's own, if there are any."""
        return remove(self.network, state, self.marks, inputs) if self.marks and self.plants else state

    def shares(self, updates: Updates, step: float, history: Any) -> dict[str, float] | None:
        """For a method whose sites can be withdrawn: the multiple of each update that `combine` adds to the model."""
        return None

    def forget(self, site: str, history: Any) -> Any:
        """The history once `site` has been withdrawn on request."""
        return history

    def protection(self, strength: float | None, history: Any) -> dict[str, str]:
        """For each of its signals: nothing if it is at work on this model, or else why not."""
        return {}

    def condition(self, strength: float | None, history: Any) -> str:
        """One of `coward.defences.CONDITIONS`."""
        return "off"

    def doubts(self, history: Any) -> list[Doubt]:
        """What the round that left this history found wrong with earlier ones."""
        return []
