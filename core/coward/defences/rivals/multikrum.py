"""`multikrum` (Blanchard et al., 2017): keep the updates that lie closest to their neighbours."""

import torch

from coward.defences.rivals.peers import Comparison, PeerMethod, distances
from coward.errors import check_number
from coward.network import Network
from coward.states import State, StateView


class MultiKrum(PeerMethod):
    """It leaves out `attackers` updates a round. By default, as it is not told, that is the most that it tolerates."""

    signal = "distance"

    def __init__(self, network: Network, key: bytes, *, attackers: int = 100_000) -> None:
        super().__init__(network, key)
        check_number("attackers", attackers, 0, 100_000, whole=True)
        self._attackers = attackers

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        count = len(sites)
        assumed = min(self._attackers, (count - 3) // 2)  # the proof needs n > 2f + 2
        scores = distances(found["update"]).square().sort(dim=1).values[:, 1 : count - assumed - 1].sum(dim=1)
        flagged = torch.zeros(count, dtype=torch.bool)
        flagged[scores.argsort(stable=True)[count - assumed :]] = True
        return Comparison(scores, flagged)
