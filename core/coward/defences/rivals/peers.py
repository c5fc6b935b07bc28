"""What the passive detectors share: each describes every update, and then compares a round's updates."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from coward.defence import Measured, Measurement, Method, Planting, Verdict
from coward.errors import InputError
from coward.keyed import Keyed
from coward.network import Network
from coward.states import State, StateView

FEWEST = 3
FOLDED_SIZE = 2**18


@dataclass(frozen=True)
class Comparison:
    """A value for each site, in the order given. The higher a score, the more suspicious."""

    scores: Tensor
    flagged: Tensor
    history: State = field(default_factory=dict)


class PeerMethod(Method):
    """Write `describe` and `compare`, and name the `signal`."""

    signal: str

    def __init__(self, network: Network, key: bytes) -> None:
        self.network = network
        self.keyed = Keyed(key)

    def describe(self, state: State, broadcast: State) -> State:
        """What `compare` needs to know of one update."""
        return {"update": self.folded(self.update(state, broadcast))}

    def compare(self, sites: list[str], found: State, history: StateView) -> Comparison:
        """`found` holds the descriptions of three or more sites, stacked."""
        raise NotImplementedError

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        described = self.describe(state, planting.broadcast)
        if not all(tensor.isfinite().all() for tensor in described.values()):
            return Measurement({self.signal: math.nan})
        return Measurement(sketches={self.signal: described})

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        described = {site: item["sketches"][self.signal] for site, item in evidence.items()}

        def among(sites: list[str]) -> tuple[dict[str, Verdict], State]:
            if len(sites) < FEWEST:
                too_few = Verdict(flagged=False, reason=f"fewer than {FEWEST} updates to compare", calibrated=False)
                return dict.fromkeys(sites, too_few), dict(history)
            found = {name: torch.stack([described[site][name] for site in sites]) for name in described[sites[0]]}
            result = self.compare(sites, {name: tensor.double() for name, tensor in found.items()}, history)
            verdicts = map(self._verdict, result.scores.tolist(), result.flagged.tolist())
            return dict(zip(sites, verdicts, strict=True)), result.history

        counted = [site for site in evidence if site not in excluded]
        verdicts, learned = among(counted)
        return verdicts | {site: among([*counted, site])[0][site] for site in evidence if site in excluded}, learned

    def condition(self, strength: float | None, history: StateView) -> str:
        return "active"

    def update(self, state: StateView, broadcast: StateView) -> Tensor:
        return self.network.schema.vector(state) - self.network.schema.vector(broadcast)

    def folded(self, vector: Tensor) -> Tensor:
        """A long vector folded onto itself under secret signs, which keeps distances and angles to about 0.3%."""
        if len(vector) <= FOLDED_SIZE:
            return vector
        return nn.functional.pad(vector * self._signs, (0, -len(vector) % FOLDED_SIZE)).view(-1, FOLDED_SIZE).sum(dim=0)

    def output_update(self, state: StateView, broadcast: StateView) -> Tensor:
        """The change to the last layer: a row for each class, with its bias, if it has one, last."""
        changes = [(state[name].float() - broadcast[name].float()) for name in self._output_names]
        return torch.cat([change.reshape(self.network.num_classes, -1) for change in changes], dim=1)

    @cached_property
    def _signs(self) -> Tensor:
        return 2 * self.keyed.uniform("fold", len(self.network.schema.vector(self.network.shared()))).round() - 1

    @cached_property
    def _output_names(self) -> list[str]:
        if not (names := self.network.output_parameters()):
            raise InputError(f"{self.name} needs a model whose last layer has a row of weights for each class")
        return names

    def _verdict(self, score: float, flagged: bool) -> Verdict:
        finding = "stands apart from" if flagged else "is in line with"
        return Verdict(
            flagged=flagged,
            reason=f"{finding} the round's other updates ({self.signal} {score:.3g})",
            scores={self.signal: score},
        )


def cosines(rows: Tensor) -> Tensor:
    unit = nn.functional.normalize(rows)
    return (unit @ unit.T).clamp(-1, 1)


def distances(rows: Tensor) -> Tensor:
    return torch.cdist(rows, rows, compute_mode="donot_use_mm_for_euclid_dist")
