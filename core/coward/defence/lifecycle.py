"""The life of a round, which is the same for every defence."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from coward.aggregation import Updates
from coward.defence.method import Method, Planting, Roster
from coward.defence.migrations import FORMAT_VERSION, migrate
from coward.defence.registry import WITHDRAWAL
from coward.defence.verdict import Doubt, Evidence, Measured, Verdict, decode, encode
from coward.defence.withdrawal import Contributions, Holdings, Sums
from coward.errors import CowardError, InputError
from coward.recipe import HEALING_ROUNDS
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


@dataclass(frozen=True)
class _OpenRound:
    before: State
    base: State
    """As much of it as `plant` was given. It goes back out as it came, whatever a site did to it."""
    planting: Planting
    digest: str
    prefix: str
    next_history: Any = None
    next_holdings: Holdings | None = None


class Defence:
    """Carries a `Method` through rounds: plant, score, decide, aggregate."""

    def __init__(
        self, schema: Schema, method: Method, *, server_step: float = 1.0, contributions: Contributions | None = None
    ) -> None:
        if not 0 < server_step <= 1:
            raise InputError(f"server_step must be above 0 and at most 1, not {server_step}")
        self.schema = schema
        self._method = method
        self._step = server_step
        self._history = method.load_history({})
        self._contributions = contributions or Contributions(schema)
        self._holdings = Holdings()
        self._round: _OpenRound | None = None
        self._sites: set[str] = set()
        """Those whose updates it has judged."""
        self.watermark_strength: float | None = None
        """How well the latest broadcast holds the watermark, from 0 to 1."""

    @property
    def condition(self) -> str:
        """`off`, `calibrating`, `active`, or `weak` when the watermark did not take."""
        return self._method.condition(self.watermark_strength, self._history)

    @property
    def doubts(self) -> list[Doubt]:
        """Earlier updates that were accepted, and that the latest round has put in doubt."""
        return self._method.doubts((self._round and self._round.next_history) or self._history)

    @property
    def protection(self) -> dict[str, str]:
        """For each signal: nothing if it is at work on this model, or else why not."""
        history = (self._round and self._round.next_history) or self._history
        found = self._method.protection(self.watermark_strength, history)
        if found.get(WITHDRAWAL) == "":
            found[WITHDRAWAL] = self._contributions.shortage(len(self._sites | self.sums.keys()))
        return found

    @property
    def sums(self) -> Sums:
        """The sites whose updates can be withdrawn."""
        return self._latest.sums

    @property
    def healing(self) -> int:
        """How many more rounds the model needs, to recover from a withdrawal."""
        return self._latest.healing

    @property
    def _latest(self) -> Holdings:
        return (self._round and self._round.next_holdings) or self._holdings

    @property
    def broadcast(self) -> State | None:
        """The open round's broadcast, if a round is open."""
        return None if self._round is None else self._as_given(self._round.planting.broadcast)

    def plant(self, state: StateView) -> State:
        """Opens a round, and returns the state to send to the sites. A round that is still open is abandoned."""
        before, base = snapshot(self.schema.conform(state)), snapshot(self.schema.base_in(state))
        self.close_round()
        self._use_base(before, base)
        if self._contributions.is_temporary:
            self.prune()
        planting = self._method.plant(before, self._history)
        try:
            check_values(planting.broadcast | planting.secrets | {"strength": torch.tensor(planting.strength or 0.0)})
        except MalformedState:  # planting diverged; sites must still get a model that they can train
            planting = Planting(before, strength=0.0)
        self._round = _OpenRound(before, base, planting, digest(planting.broadcast), self.schema.prefix(state))
        self.watermark_strength = planting.strength
        return self._as_given(planting.broadcast)

    def measure(self, name: str, state: StateView) -> Measured:
        """Measures one site's state against the open round. Changes nothing."""
        current = self._open()
        blank = Measured(
            name=name, broadcast=current.digest, scores={}, sketches={}, norm=0.0, suspected_class=None, problem=None
        )
        try:
            plain = self.schema.conform(state)
        except MalformedState as error:
            return {**blank, "problem": f"malformed: {error}"}
        found = self._method.measure(plain, current.planting, self._history)
        norm = self.schema.distance(plain, current.planting.broadcast) if found.norm is None else found.norm
        if not all(map(math.isfinite, [norm, *found.scores.values()])):
            return {**blank, "problem": "cannot be scored: the model's outputs overflow"}
        return {
            **blank,
            "scores": found.scores,
            "sketches": found.sketches,
            "norm": norm,
            "suspected_class": found.suspected_class,
        }

    def judge(
        self, measured: Mapping[str, Measured], excluded: Collection[str] = (), roster: Roster | None = None
    ) -> dict[str, Verdict]:
        """The round's verdicts. Sites in `excluded` get one, but thresholds learn nothing from them.

        Judging again replaces the earlier decision, so a round enters the history once.
        """
        current, named = self._open(), dict(sorted(measured.items()))
        for name, item in named.items():
            if item["broadcast"] != current.digest:
                raise InputError(f"the evidence for {name!r} was scored against another broadcast; score it again")
        scored = {name: item for name, item in named.items() if item["problem"] is None}
        history = self._method.enrol(roster or Roster(), self._history)
        verdicts, history = self._method.judge(scored, frozenset(excluded), current.planting, history)
        self._sites |= scored.keys() - set(excluded)
        self._round = replace(current, next_history=history)
        calibrated = self.condition == "active"
        verdicts |= {name: replace(verdicts[name], withdrawn=False) for name in verdicts.keys() - self._holdings.sums}
        return {
            name: verdicts.get(name)
            or Verdict(flagged=True, reason=str(item["problem"]), calibrated=calibrated, unusable=True)
            for name, item in named.items()
        }

    def inspect(self, states: Mapping[str, StateView]) -> dict[str, Verdict]:
        """`measure` for each site, then `judge`."""
        return self.judge({name: self.measure(name, states[name]) for name in sorted(states)})

    def score(self, name: str, state: StateView) -> Evidence:
        """`measure`, as JSON values."""
        return encode(self.measure(name, state))

    def decide(
        self, evidence: Mapping[str, Evidence] | Iterable[Evidence], excluded: Collection[str] = ()
    ) -> dict[str, Verdict]:
        """`judge`, from what `score` returned."""
        named = evidence if isinstance(evidence, Mapping) else {item["name"]: item for item in evidence}
        return self.judge({name: decode(item) for name, item in named.items()}, excluded)

    def aggregate(
        self,
        states: Mapping[str, StateView],
        verdicts: Mapping[str, Verdict],
        *,
        weights: Mapping[str, float] | None = None,
    ) -> State:
        """The next global state, from the sites whose verdict is not flagged. Sites weigh the same by default.

        With nothing to aggregate, it is the state as it was before planting. Either way, the contribution of a site
        whose verdict is `withdrawn` is subtracted.
        """
        current = self._open()
        passed = (name for name in states if name in verdicts and not verdicts[name].flagged)
        shares = {name: 1.0 if weights is None else weights[name] for name in passed}
        if not all(0 <= share < math.inf for share in shares.values()):
            raise InputError("weights must be finite, and not negative")
        shares = {name: share for name, share in shares.items() if share > 0}
        state, holdings = current.before, self._holdings

        def read(name: str) -> State:
            return self.schema.conform(states[name])

        if shares:
            updates = Updates(self.schema, current.planting.broadcast, read, shares, current.next_history or {})
            state = self._method.combine(updates, self._step, self._history)
            holdings = Holdings(self._sums_after(updates), max(0, holdings.healing - 1))
        for name in sorted(name for name, verdict in verdicts.items() if verdict.withdrawn):
            state, holdings = self._without(name, state, holdings)
        self._round = replace(current, next_holdings=holdings)
        return self._as_given(state)

    def withdraw(self, name: str, state: StateView) -> State:
        """`state`, the latest global one, less all that the site has added to it. A round that is open is closed.

        The site's later updates are judged as any others are. Train on until `healing` is 0.
        """
        if name not in self.sums:
            raise InputError(f"{name!r} has no contribution on record to withdraw")
        plain, prefix = snapshot(self.schema.conform(state)), self.schema.prefix(state)
        self.close_round()
        plain, self._holdings = self._without(name, plain, self._holdings)
        self._history = self._method.forget(name, self._history)
        return {**state, **{prefix + key: tensor for key, tensor in plain.items()}}

    def clean(self, state: StateView, images: Tensor | None = None) -> State:
        """The final `state`, with the watermark trained out.

        `images` are a few hundred of the task's own inputs. Without them, it is trained out on the planting set.
        """
        plain, prefix = snapshot(self.schema.conform(state)), self.schema.prefix(state)
        self._use_base(plain, snapshot(self.schema.base_in(state)))
        cleaned = self._method.clean(plain, (self._round and self._round.next_history) or self._history, images)
        return {**state, **{prefix + name: tensor for name, tensor in cleaned.items()}}

    def close_round(self) -> None:
        """Forgets the open round's tensors and keeps what it learned. `plant` does this too."""
        if self._round is not None and self._round.next_history is not None:
            self._history = self._round.next_history
        self._holdings, self._round = self._latest, None

    def prune(self) -> None:
        """Removes sums that are no longer needed. Whoever gave them a folder calls this, after saving the state."""
        if self._latest is not self._holdings or self._holdings != Holdings():
            self._contributions.prune([*self._holdings.sums.values(), *self.sums.values()])

    def state_dict(self, *, models: bool = True, sums: bool = True) -> State:
        """The history, the contributions and the open round, as tensors that safetensors can save. Not the key.

        A caller that has the open round's `models` already may leave them out, and add them again before loading:
        the state that was planted in as `nest("before", ...)`, and the broadcast as `nest("broadcast", ...)`.
        Without `sums`, the sites' contributions are only named, and must stay in their folder.
        """
        saved = {"version": torch.tensor(FORMAT_VERSION), "defence": pack(self._method.name)}
        saved |= {"fingerprint": pack(self._method.fingerprint), **self._saved("history", self._history)}
        saved |= self._contributions.saved("holdings", self._holdings, whole=sums)
        if self.watermark_strength is not None:
            saved["strength"] = torch.tensor(self.watermark_strength, dtype=torch.float64)
        if current := self._round:
            saved |= {"prefix": pack(current.prefix), "decided": torch.tensor(current.next_history is not None)}
            if models:
                saved |= nest("before", current.before | current.base) | nest("broadcast", current.planting.broadcast)
            saved |= nest("secrets", current.planting.secrets) | self._saved("next-history", current.next_history)
            if current.next_holdings:
                saved |= self._contributions.saved("next-holdings", current.next_holdings, whole=sums)
        return snapshot(saved)

    def load_state_dict(self, state: StateView) -> None:
        """Continues from `state_dict()` of a defence with the same model, key and settings."""
        saved = migrate(snapshot(state))
        if (name := unpack(saved["defence"])) != self._method.name:
            raise InputError(f"the saved state belongs to the defence {name!r}, not {self._method.name!r}")
        if unpack(saved["fingerprint"]) != self._method.fingerprint:
            raise InputError("the saved state was made with another key, input shape, class count or planting set")
        strength = float(saved["strength"]) if "strength" in saved else None
        current = None
        if "prefix" in saved:
            whole = unnest("before", saved)
            before, broadcast = (self.schema.conform(whole | unnest(group, saved)) for group in ("before", "broadcast"))
            self._use_base(before, base := self.schema.base_in(whole))
            planting = Planting(broadcast, unnest("secrets", saved), strength)
            decided = self._method.load_history(unnest("next-history", saved)) if saved["decided"] else None
            current = _OpenRound(
                before,
                base,
                planting,
                digest(broadcast),
                unpack(saved["prefix"]),
                decided,
                self._contributions.loaded("next-holdings", saved),
            )
        self._history = self._method.load_history(unnest("history", saved))
        self._holdings = self._contributions.loaded("holdings", saved) or Holdings()
        self._round, self.watermark_strength = current, strength

    def load_sums(self, state: StateView) -> None:
        """Takes over the sites' contributions alone, which depend on neither the key nor the planting set."""
        self._holdings = self._contributions.loaded("holdings", migrate(dict(state))) or Holdings()

    def _sums_after(self, updates: Updates) -> Sums:
        """Once the budget is full, a site that has no sum yet gets none."""
        sums, store = dict(self._holdings.sums), self._contributions
        for name, share in sorted((self._method.shares(updates, self._step, self._history) or {}).items()):
            if name in sums or len(sums) < store.most_sites:
                sums[name] = store.add(sums.get(name), updates.read(name), updates.broadcast, share)
        if sums:
            store.sync()
        return sums

    def _without(self, name: str, state: State, holdings: Holdings) -> tuple[State, Holdings]:
        if (taken := (sums := dict(holdings.sums)).pop(name, None)) is None:
            return state, holdings
        return self._contributions.subtract(taken, state), Holdings(sums, HEALING_ROUNDS)

    def _saved(self, group: str, history: Any) -> State:
        return {} if history is None else nest(group, self._method.save_history(history))

    def _open(self) -> _OpenRound:
        if self._round is None:
            raise CowardError("no round is open: call plant() first")
        return self._round

    def _use_base(self, shared: State, base: State) -> None:
        if base and hasattr(self._method, "network"):
            self._method.network.load(shared | base)

    def _as_given(self, state: State) -> State:
        """A copy under the names that `plant` was given, so that it loads into a wrapped model too."""
        current = self._open()
        whole = current.base | state
        return snapshot({current.prefix + name: whole[name] for name in self.schema.whole if name in whole})
