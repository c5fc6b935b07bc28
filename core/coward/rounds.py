"""One round, written once. Whoever runs a federation supplies only the way to reach its sites."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

from coward.defence import Defence, Doubt, Measured, Roster, Verdict
from coward.states import State, StateView


@dataclass(frozen=True)
class Returns:
    """What a closed round holds. `states` may load each state when it is asked for."""

    states: Mapping[str, StateView]
    weights: Mapping[str, float]
    quarantined: Collection[str] = ()
    withdrawing: Collection[str] = ()
    """Sites whose contributions the operator wants taken out."""
    roster: Roster = field(default_factory=Roster)


class Sites(Protocol):
    def exchange(self, broadcast: State) -> Iterator[tuple[str, StateView]]:
        """Sends the broadcast, and yields each site's state as it arrives, until the round closes."""

    def returns(self) -> Returns:
        """The states that count, out of those yielded."""


class Scoring:
    """Scores the open round's updates here, each as it arrives."""

    def __init__(self, defence: Defence) -> None:
        self._defence = defence
        self._evidence: dict[str, Measured] = {}

    def submit(self, name: str, state: StateView) -> None:
        self._evidence[name] = self._defence.measure(name, state)

    def evidence(self) -> Mapping[str, Measured]:
        """On each site's latest state."""
        return self._evidence


@dataclass(frozen=True)
class RoundResult:
    state: State
    verdicts: dict[str, Verdict]
    aggregated: frozenset[str]
    condition: str
    """The state that the defence was in when it judged this round."""
    seconds: dict[str, float]
    doubts: Sequence[Doubt]
    protection: dict[str, str]
    withdrawn: dict[str, int]
    """How many updates of each site were taken out of the model."""


def run_round(
    defence: Defence,
    state: StateView,
    sites: Sites,
    *,
    observe_only: bool = False,
    scoring: Callable[[Defence], Scoring] = Scoring,
) -> RoundResult:
    """Plant, broadcast, collect, inspect, aggregate. A round that `defence` has open is continued as planted."""
    clock = _Clock()
    with clock("plant"):
        broadcast = defence.broadcast or defence.plant(state)

    scored = scoring(defence)
    with clock("collect"):
        for name, update in sites.exchange(broadcast):
            with clock("inspect"):
                scored.submit(name, update)
        returns = sites.returns()

    with clock("inspect"):
        evidence = scored.evidence()
        held_back = {*returns.quarantined, *returns.withdrawing}
        unused = {name for name in returns.states if name in held_back or not returns.weights[name]}
        verdicts = defence.judge({name: evidence[name] for name in returns.states}, unused, returns.roster)

    with clock("aggregate"):
        held, condition, protection, doubts = defence.sums, defence.condition, defence.protection, defence.doubts
        observed = set(verdicts if observe_only else _trusted(verdicts, returns.roster))
        verdicts |= {name: replace(verdicts[name], withdrawn=False) for name in observed}
        enforced = {
            name: replace(verdict, flagged=name in unused or (verdict.flagged and name not in observed))
            for name, verdict in verdicts.items()
        }
        next_state = defence.aggregate(returns.states, enforced, weights=returns.weights)
        defence.close_round()
        for name in sorted(defence.sums.keys() & set(returns.withdrawing)):
            next_state = defence.withdraw(name, next_state)

    aggregated = frozenset(name for name, verdict in enforced.items() if not verdict.flagged)
    withdrawn = {name: item.updates for name, item in held.items() if name not in defence.sums}
    return RoundResult(next_state, verdicts, aggregated, condition, dict(clock.seconds), doubts, protection, withdrawn)


def _trusted(verdicts: Mapping[str, Verdict], roster: Roster) -> list[str]:
    return [name for name, verdict in verdicts.items() if name in roster.trusted and not verdict.unusable]


class _Clock:
    """Time by phase. A phase inside another is taken out of the outer one, so the phases add up to the round."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start, counted = time.perf_counter(), sum(self.seconds.values())
        yield
        inner = sum(self.seconds.values()) - counted
        self.seconds[phase] += time.perf_counter() - start - inner
