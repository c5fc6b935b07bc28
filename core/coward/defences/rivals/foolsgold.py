"""`foolsgold` (Fung et al., 2020): sites whose summed updates point the same way lose their weight."""

from dataclasses import replace

import torch

from coward import aggregation
from coward.aggregation import Updates
from coward.defences.rivals.peers import Comparison, PeerMethod, cosines
from coward.states import State, StateView, nest, unnest


class FoolsGold(PeerMethod):
    signal = "similarity"

    def describe(self, state: State, broadcast: State) -> State:
        return {"output": self.output_update(state, broadcast).flatten()}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        sums = unnest("sum", history)
        sums |= {site: sums.get(site, 0) + update for site, update in zip(sites, found["output"], strict=True)}
        similar = cosines(torch.stack([sums[site] for site in sites])).fill_diagonal_(0)
        nearest = similar.amax(dim=1) + 1e-5
        pardoned = (similar * (nearest[:, None] / nearest).clamp(max=1)).amax(dim=1)
        trust = (1 - pardoned).clamp(0, 1)
        trust = (trust / trust.max().clamp(min=1e-9)).clamp(max=0.99)
        weights = ((trust / (1 - trust) + 1e-5).log() + 0.5).clamp(0, 1)
        learned = nest("sum", sums) | nest("weight", dict(zip(sites, weights, strict=True)))
        return Comparison(pardoned, weights < 0.5, learned)

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        trust = {site: float(weight) for site, weight in unnest("weight", updates.decided).items()}
        weights = {site: weight * max(trust.get(site, 1), 1e-9) for site, weight in updates.weights.items()}
        return aggregation.mean(replace(updates, weights=weights), step)
