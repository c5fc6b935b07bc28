"""What the robust aggregators share: they flag nobody, and limit each update's effect."""

from collections.abc import Collection, Mapping

from coward.defence import Measured, Method, Planting, Verdict
from coward.network import Network
from coward.states import State, StateView


class Aggregator(Method):
    def __init__(self, network: Network, key: bytes) -> None:
        pass

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        return dict.fromkeys(evidence, Verdict(flagged=False, reason=f"{self.name} judges no update")), {}

    def condition(self, strength: float | None, history: StateView) -> str:
        return "active"
