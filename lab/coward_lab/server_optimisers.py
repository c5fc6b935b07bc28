"""Averaging with an optimiser at the server (Reddi et al., 2021), to set beside plain averaging. Neither defends."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from coward.aggregation import Updates
from coward.defence import Measured, Measurement, Method, Planting, Verdict
from coward.network import Network
from coward.states import State, StateView, nest, unnest


class Momentum(Method):
    """FedAvgM. Its history holds the optimiser's moments, and the `step` that the round takes."""

    def __init__(self, network: Network, key: bytes, *, momentum: float = 0.5) -> None:
        self._momentum = momentum

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        names = self.network.schema.parameters
        return Measurement(sketches={"update": {name: state[name] - planting.broadcast[name] for name in names}})

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        updates = [item["sketches"]["update"] for site, item in evidence.items() if site not in excluded]
        moments: State = {}
        for name in updates[0] if updates else ():
            mean = torch.stack([update[name] for update in updates]).mean(dim=0)
            moments |= nest(name, self.moments(mean, unnest(name, history)))
        return super().judge(evidence, excluded, planting, history)[0], moments

    def moments(self, mean: Tensor, before: StateView) -> State:
        return {"step": mean + self._momentum * before.get("step", 0)}

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        names = updates.schema.parameters
        moved = {name: updates.broadcast[name] + step * updates.decided[f"{name}/step"] for name in names}
        return super().combine(updates, step, history) | moved


class Yogi(Momentum):
    """FedYogi, with the paper's 0.9, 0.99 and 0.001."""

    def __init__(self, network: Network, key: bytes, *, rate: float = 0.01) -> None:
        self._rate = rate

    def moments(self, mean: Tensor, before: StateView) -> State:
        first, second = 0.1 * mean + 0.9 * before.get("first", 0), before.get("second", torch.full_like(mean, 1e-6))
        second = second - 0.01 * mean.square() * (second - mean.square()).sign()
        return {"first": first, "second": second, "step": self._rate * first / (second.sqrt() + 1e-3)}
