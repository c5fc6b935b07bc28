"""The life of a round, which is the same for every defence, and the steps in which defences differ."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from coward import aggregation
from coward.aggregation import Updates
from coward.errors import CowardError, InputError
from coward.hindsight import Doubt
from coward.states import (
    MalformedState,
    Schema,
    State,
    StateView,
    check_values,
    digest,
    nest,
    pack,
    snapshot,
    unnest,
    unpack,
)
from coward.verdict import Evidence, Verdict
from coward.watermark.planting_set import PlantingSet
from coward.watermark.removal import Mark

FORMAT_VERSION = 1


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
    traces: dict[str, str] = field(default_factory=dict)


class Method:
    """A defence's own steps. None of them keeps anything: what must last goes into the history that `judge` returns.

    As it stands this is the defence `none`, plain federated averaging.
    """

    name = "none"
    """`build_method` sets it."""
    fingerprint = ""
    """Tells apart histories and plantings that cannot be exchanged, such as those of two keys."""
    planting_set: PlantingSet | None = None
    marks: Sequence[Mark] = ()
    """The triggers that planting leaves in the model."""

    def plant(self, state: State, history: StateView) -> Planting:
        return Planting(state)

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        return Measurement()

    def judge(
        self, evidence: Mapping[str, Evidence], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        """Verdicts, and the history as this round leaves it. An excluded site has no effect on others or on that."""
        return {name: Verdict(flagged=False, reason="no defence", calibrated=False) for name in evidence}, {}

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        return aggregation.mean(updates, step)

    def condition(self, strength: float | None, history: StateView) -> str:
        """One of `coward.defences.CONDITIONS`."""
        return "off"

    def doubts(self, history: StateView) -> list[Doubt]:
        """What the round that left this history found wrong with earlier ones."""
        return []


@dataclass(frozen=True)
class _OpenRound:
    before: State
    planting: Planting
    digest: str
    prefix: str
    next_history: State | None = None


class Defence:
    """Carries a `Method` through rounds: plant, score, decide, aggregate."""

    def __init__(self, schema: Schema, method: Method, *, server_step: float = 1.0) -> None:
        if not 0 < server_step <= 1:
            raise InputError(f"server_step must be above 0 and at most 1, not {server_step}")
        self.schema = schema
        self._method = method
        self._step = server_step
        self._history: State = {}
        self._round: _OpenRound | None = None
        self.watermark_strength: float | None = None
        """How well the latest broadcast holds the watermark, from 0 to 1."""

    @property
    def condition(self) -> str:
        """`off`, `calibrating`, `active`, or `weak` when the watermark did not take."""
        return self._method.condition(self.watermark_strength, self._history)

    @property
    def doubts(self) -> list[Doubt]:
        """Early updates that were accepted, and would now be flagged. Only the round that ends calibration has any."""
        return self._method.doubts((self._round and self._round.next_history) or self._history)

    @property
    def broadcast(self) -> State | None:
        """The open round's broadcast, if a round is open."""
        return None if self._round is None else self._as_given(self._round.planting.broadcast)

    def plant(self, state: StateView) -> State:
        """Opens a round, and returns the state to send to the sites. A round that is still open is abandoned."""
        before = snapshot(self.schema.conform(state))
        self.close_round()
        planting = self._method.plant(before, self._history)
        try:
            check_values(planting.broadcast | planting.secrets | {"strength": torch.tensor(planting.strength or 0.0)})
        except MalformedState:  # planting diverged; sites must still get a model that they can train
            planting = Planting(before, strength=0.0)
        self._round = _OpenRound(before, planting, digest(planting.broadcast), self.schema.prefix(state))
        self.watermark_strength = planting.strength
        return self._as_given(planting.broadcast)

    def score(self, name: str, state: StateView) -> Evidence:
        """Measures one site's state against the open round. Changes nothing."""
        current = self._open()
        evidence = Evidence(
            name=name, broadcast=current.digest, scores={}, traces={}, norm=0.0, suspected_class=None, problem=None
        )
        try:
            plain = self._with_frozen(self.schema.conform(state))
        except MalformedState as error:
            evidence["problem"] = f"malformed: {error}"
            return evidence
        found = self._method.measure(plain, current.planting, self._history)
        norm = self.schema.distance(plain, current.planting.broadcast)
        if all(map(math.isfinite, [norm, *found.scores.values()])):
            evidence.update({"scores": found.scores, "norm": norm, "suspected_class": found.suspected_class})
            evidence["traces"] = found.traces
        else:
            evidence["problem"] = "cannot be scored: the model's outputs overflow"
        return evidence

    def decide(
        self, evidence: Mapping[str, Evidence] | Iterable[Evidence], excluded: Collection[str] = ()
    ) -> dict[str, Verdict]:
        """Judges the round's evidence. Sites in `excluded` get a verdict, but thresholds learn nothing from them.

        Deciding again replaces the earlier decision, so a round enters the history once.
        """
        current = self._open()
        named = dict(evidence) if isinstance(evidence, Mapping) else {item["name"]: item for item in evidence}
        named = dict(sorted(named.items()))
        for name, item in named.items():
            if item["broadcast"] != current.digest:
                raise InputError(f"the evidence for {name!r} was scored against another broadcast; score it again")
        scored = {name: item for name, item in named.items() if item["problem"] is None}
        verdicts, history = self._method.judge(scored, frozenset(excluded), current.planting, self._history)
        self._round = replace(current, next_history=history)
        calibrated = self.condition == "active"
        return {
            name: verdicts.get(name) or Verdict(flagged=True, reason=str(item["problem"]), calibrated=calibrated)
            for name, item in named.items()
        }

    def inspect(self, states: Mapping[str, StateView]) -> dict[str, Verdict]:
        """`score` for each site, then `decide`."""
        return self.decide({name: self.score(name, states[name]) for name in sorted(states)})

    def aggregate(
        self,
        states: Mapping[str, StateView],
        verdicts: Mapping[str, Verdict],
        *,
        weights: Mapping[str, float] | None = None,
    ) -> State:
        """The next global state, from the sites whose verdict is not flagged. Sites weigh the same by default.

        With nothing to aggregate, it is the state as it was before planting.
        """
        current = self._open()
        passed = (name for name in states if name in verdicts and not verdicts[name].flagged)
        shares = {name: 1.0 if weights is None else weights[name] for name in passed}
        if not all(0 <= share < math.inf for share in shares.values()):
            raise InputError("weights must be finite, and not negative")
        shares = {name: share for name, share in shares.items() if share > 0}
        if not shares:
            return self._as_given(current.before)
        broadcast, decided = current.planting.broadcast, current.next_history or {}

        def read(name: str) -> State:
            return self._with_frozen(self.schema.conform(states[name]))

        combined = self._method.combine(
            Updates(self.schema, broadcast, read, shares, decided), self._step, self._history
        )
        return self._as_given(self._with_frozen(combined))

    def close_round(self) -> None:
        """Forgets the open round's tensors and keeps what it taught. `plant` does this too."""
        if self._round is not None and self._round.next_history is not None:
            self._history = self._round.next_history
        self._round = None

    def state_dict(self, *, models: bool = True) -> State:
        """The history and the open round, as tensors that safetensors can save. The key is not among them.

        A caller that has the open round's `models` already may leave them out, and add them again before loading:
        the state that was planted in as `nest("before", ...)`, and the broadcast as `nest("broadcast", ...)`.
        """
        saved = {"version": torch.tensor(FORMAT_VERSION), "defence": pack(self._method.name)}
        saved |= {"fingerprint": pack(self._method.fingerprint), **nest("history", self._history)}
        if self.watermark_strength is not None:
            saved["strength"] = torch.tensor(self.watermark_strength, dtype=torch.float64)
        if current := self._round:
            saved |= {"prefix": pack(current.prefix), "decided": torch.tensor(current.next_history is not None)}
            if models:
                saved |= nest("before", current.before) | nest("broadcast", current.planting.broadcast)
            saved |= nest("secrets", current.planting.secrets) | nest("next-history", current.next_history or {})
        return snapshot(saved)

    def load_state_dict(self, state: StateView) -> None:
        """Continues from `state_dict()` of a defence with the same model, key and settings."""
        if not {"version", "defence", "fingerprint"} <= state.keys():
            raise InputError("this is not a defence's saved state: it has no version")
        if (version := int(state["version"])) > FORMAT_VERSION:
            raise InputError(f"the defence's saved state has format version {version}; upgrade Coward to load it")
        if (name := unpack(state["defence"])) != self._method.name:
            raise InputError(f"the saved state belongs to the defence {name!r}, not {self._method.name!r}")
        if unpack(state["fingerprint"]) != self._method.fingerprint:
            raise InputError("the saved state was made with another key, input shape, class count or planting set")
        saved = snapshot(state)
        strength = float(saved["strength"]) if "strength" in saved else None
        current = None
        if "prefix" in saved:
            before, broadcast = (self.schema.conform(unnest(group, saved)) for group in ("before", "broadcast"))
            planting = Planting(broadcast, unnest("secrets", saved), strength)
            taught = unnest("next-history", saved) if saved["decided"] else None
            current = _OpenRound(before, planting, digest(broadcast), unpack(saved["prefix"]), taught)
        self._history, self._round, self.watermark_strength = unnest("history", saved), current, strength

    def _open(self) -> _OpenRound:
        if self._round is None:
            raise CowardError("no round is open: call plant() first")
        return self._round

    def _with_frozen(self, state: State) -> State:
        """Whatever a site did to a frozen parameter is neither scored nor aggregated."""
        return state | {name: self._open().before[name] for name in self.schema.frozen}

    def _as_given(self, state: State) -> State:
        """A copy under the names that `plant` was given, so that it loads into a wrapped model too."""
        return snapshot({self._open().prefix + name: tensor for name, tensor in state.items()})
