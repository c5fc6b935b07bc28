"""`deepsight` (Rieger et al., 2022): cluster by outputs on noise and by the last layer, and drop narrow clusters."""

import torch
from torch import Tensor

from coward import aggregation
from coward.aggregation import Updates
from coward.clusters import NOISE, by_density
from coward.defences.rivals.peers import Comparison, PeerMethod, cosines, distances
from coward.errors import check_number
from coward.network import Network, require_images
from coward.states import State, StateView, digest

SEEDS = 3
SUSPICIOUS_SHARE = 1 / 3


class DeepSight(PeerMethod):
    """The paper draws 20,000 noise `images` for each seed. They only feed a mean, so far fewer serve."""

    signal = "narrowness"

    def __init__(self, network: Network, key: bytes, *, images: int = 64) -> None:
        super().__init__(network, key)
        check_number("images", images, 1, 20_000, whole=True)
        require_images(network, "the defence deepsight")
        self._noise = self.keyed.uniform("noise", SEEDS * images, *network.input_shape)
        self._expected: dict[str, Tensor] = {}

    def describe(self, state: State, broadcast: State) -> State:
        if (name := digest(broadcast)) not in self._expected:
            self._expected = {name: self._log_probabilities(broadcast)}
        ratios = (self._log_probabilities(state) - self._expected[name]).clamp(max=60).exp()
        output = self.output_update(state, broadcast)
        energy = output.double().abs().sum(dim=1).square()
        return {
            "energy": energy / energy.sum().clamp(min=1e-300),
            "bias": output[:, -1],
            "ratios": ratios.view(SEEDS, -1, self.network.num_classes).mean(dim=1),
            "norm": self.update(state, broadcast).norm(),
        }

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        energy = found["energy"]
        exceeding = (energy >= energy.amax(dim=1, keepdim=True) * max(0.01, 1 / energy.shape[1])).sum(dim=1).double()
        suspicious = exceeding <= exceeding.quantile(0.5) / 2

        by_outputs = torch.stack([_apart(distances(ratios)) for ratios in found["ratios"].unbind(1)]).mean(dim=0)
        labels = by_density((by_outputs + _apart(distances(energy)) + _apart(1 - cosines(found["bias"]))) / 3, 2)
        together = _together(labels).double()
        flagged = together @ suspicious.double() / together.sum(dim=1) >= SUSPICIOUS_SHARE
        return Comparison(exceeding.quantile(0.5) / exceeding, flagged, {"bound": found["norm"].quantile(0.5)})

    def combine(self, updates: Updates, step: float, history: StateView) -> State:
        return aggregation.clipped_mean(updates, step, float(updates.decided.get("bound", torch.inf)))

    def _log_probabilities(self, state: StateView) -> Tensor:
        self.network.load(state)
        return self.network.logits(self._noise).cpu().double().log_softmax(dim=1)


def _together(labels: Tensor) -> Tensor:
    """A point that is in no cluster is judged alone."""
    return ((labels[:, None] == labels) & (labels != NOISE)) | torch.eye(len(labels), dtype=torch.bool)


def _apart(matrix: Tensor) -> Tensor:
    return (~_together(by_density(matrix, 2))).double()
