"""One round, written once. Whoever runs a federation supplies only the way to reach its sites."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from coward.defence import Defence
from coward.hindsight import Doubt
from coward.states import State, StateView
from coward.verdict import Verdict


@dataclass(frozen=True)
class Returns:
    """What a closed round holds. `states` may load each state when it is asked for."""

    states: Mapping[str, StateView]
    weights: Mapping[str, float]
    quarantined: Collection[str] = ()


class Sites(Protocol):
    def exchange(self, broadcast: State) -> Iterator[tuple[str, StateView]]:
        """Sends the broadcast, and yields each site's state as it arrives, until the round closes."""

    def returns(self) -> Returns:
        """The states that count, out of those yielded."""


@dataclass(frozen=True)
class RoundResult:
    state: State
    verdicts: dict[str, Verdict]
    aggregated: frozenset[str]
    condition: str
    """The state that the defence was in when it judged this round."""
    seconds: dict[str, float]
    doubts: Sequence[Doubt] = ()


def run_round(defence: Defence, state: StateView, sites: Sites, *, observe_only: bool = False) -> RoundResult:
    """Plant, broadcast, collect, inspect, aggregate. A round that `defence` has open is continued as planted."""
    clock = _Clock()
    with clock("plant"):
        broadcast = defence.broadcast or defence.plant(state)

    evidence = {}
    with clock("collect"):
        for name, update in sites.exchange(broadcast):
            with clock("inspect"):
                evidence[name] = defence.score(name, update)
        returns = sites.returns()

    with clock("inspect"):
        verdicts = defence.decide([evidence[name] for name in returns.states], excluded=returns.quarantined)

    with clock("aggregate"):
        passed = {
            name: replace(verdict, flagged=False)
            for name, verdict in verdicts.items()
            if (observe_only or not verdict.flagged) and name not in returns.quarantined and returns.weights[name] > 0
        }
        next_state = defence.aggregate(returns.states, passed, weights=returns.weights)

    result = RoundResult(
        next_state, verdicts, frozenset(passed), defence.condition, dict(clock.seconds), defence.doubts
    )
    defence.close_round()
    return result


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
