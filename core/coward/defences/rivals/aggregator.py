"""What the robust aggregators share: they flag nobody, and limit each update's effect."""

from collections.abc import Collection, Mapping

from coward.defence import Method, Planting
from coward.network import Network
from coward.states import State, StateView
from coward.verdict import Evidence, Verdict


class Aggregator(Method):
    def __init__(self, network: Network, key: bytes) -> None:
        pass

    def judge(
        self, evidence: Mapping[str, Evidence], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        return dict.fromkeys(evidence, Verdict(flagged=False, reason=f"{self.name} judges no update")), {}

    def condition(self, strength: float | None, history: StateView) -> str:
        return "active"
