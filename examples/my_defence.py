"""A defence of your own. From this folder:

coward simulate --set defence=my_defence:LongUpdates --set attack=vanilla,replacement --out runs
"""

from coward.defences.rivals.peers import Comparison, PeerMethod
from coward.network import Network
from coward.states import State, StateView


class LongUpdates(PeerMethod):
    """Flags an update that is over `factor` times as long as the round's median."""

    signal = "length"

    def __init__(self, network: Network, key: bytes, *, factor: float = 3.0) -> None:
        super().__init__(network, key)
        self.factor = factor

    def describe(self, state: State, broadcast: State) -> State:
        return {"norm": self.update(state, broadcast).norm()}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        lengths = found["norm"] / found["norm"].median().clamp(min=1e-12)
        return Comparison(scores=lengths, flagged=lengths > self.factor)
