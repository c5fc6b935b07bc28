"""`indicator` (BackdoorIndicator; Li and Dai, 2024): plant random labels, and flag a site that keeps one too well."""

import math
from collections.abc import Collection, Mapping
from itertools import islice

import torch
from torch import Tensor

from coward.defence import Measured, Measurement, Method, Planting, Verdict
from coward.defence.registry import is_weak
from coward.errors import check_number
from coward.keyed import Keyed
from coward.network import Network, require_images
from coward.states import State, StateView
from coward.watermark.planting import planting_optimiser, planting_passes
from coward.watermark.planting_set import PlantingSet, base_images, fingerprint

MILESTONES, DECAY = (10, 20, 30, 160), 0.8


class Indicator(Method):
    """The defaults are the published ones for the vanilla attack. `regularisation` is half of the paper's μ."""

    planting_set: PlantingSet

    def __init__(
        self,
        network: Network,
        key: bytes,
        *,
        planting_images: Tensor | None = None,
        planting_labels: Tensor | None = None,
        images: int = 800,
        passes: int = 200,
        rate: float = 0.005,
        regularisation: float = 0.2,
        threshold: float = 0.95,
    ) -> None:
        check_number("images", images, 10, 100_000, whole=True)
        check_number("passes", passes, 1, 10_000, whole=True)
        check_number("rate", rate, 0, 10)
        check_number("regularisation", regularisation, 0, 1000)
        check_number("threshold", threshold, 0, 1)
        require_images(network, "the defence indicator")
        keyed = Keyed(key)
        pictures, _ = base_images(keyed, network, planting_images, planting_labels, count=images)
        labels = keyed.permutation("random labels", len(pictures)) % network.num_classes
        self.planting_set = PlantingSet(pictures, labels, labels >= 0).arranged(keyed, network.device)
        self.fingerprint = fingerprint(keyed, self.planting_set, planting_images)
        self._network, self._passes, self._rate = network, passes, rate
        self._regularisation, self._threshold = regularisation, threshold

    def plant(self, state: State, history: StateView) -> Planting:
        network = self._network
        network.load(state)
        optimiser = planting_optimiser(network, self._rate)
        schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, MILESTONES, DECAY)
        for _ in islice(planting_passes(network, self.planting_set, optimiser, self._regularisation), self._passes):
            schedule.step()
        planted = network.shared()
        strength = self.planting_set.retention(network.logits(self.planting_set.images))
        return Planting(planted | network.running_statistics(state), network.running_statistics(planted), strength)

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        self._network.load(state | planting.secrets)
        logits, labels = self._network.logits(self.planting_set.images), self.planting_set.labels
        kept = labels.bincount((logits.argmax(dim=1) == labels).double()) / labels.bincount().clamp(min=1)
        return Measurement(
            {"maintenance": float(kept.max()) if logits.isfinite().all() else math.nan}, int(kept.argmax())
        )

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        return {site: self._verdict(item) for site, item in evidence.items()}, {}

    def condition(self, strength: float | None, history: StateView) -> str:
        return "weak" if is_weak(strength) else "active"

    def _verdict(self, evidence: Measured) -> Verdict:
        kept = evidence["scores"]["maintenance"]
        flagged = kept >= self._threshold
        return Verdict(
            flagged=flagged,
            reason=f"maintenance {kept:.1%} is {'at or above' if flagged else 'below'} {self._threshold:.1%}",
            scores=dict(evidence["scores"]),
            thresholds={"maintenance": self._threshold},
            suspected_class=evidence["suspected_class"] if flagged else None,
        )
