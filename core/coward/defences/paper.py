"""`coward-paper`: the published method. One watermark, and a fixed threshold on its retention."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from coward.defence import Measured, Measurement, Method, Planting, Verdict
from coward.defence.registry import is_weak
from coward.defences.paper_settings import PaperSettings
from coward.errors import InputError, check_names
from coward.keyed import Keyed
from coward.network import Network, require_images
from coward.states import State, StateView
from coward.watermark.marks import mark
from coward.watermark.planting import planting_optimiser, planting_passes
from coward.watermark.planting_set import PlantingSet, base_images, fingerprint
from coward.watermark.removal import Mark

LABEL = 8


class Paper(Method):
    planting_set: PlantingSet

    def __init__(
        self, network: Network, keyed: Keyed, settings: PaperSettings, images: Tensor | None, labels: Tensor | None
    ) -> None:
        label = min(LABEL, network.num_classes - 1) if settings.label is None else settings.label
        if label >= network.num_classes:
            raise InputError(f"the watermark's label must be below {network.num_classes}, not {label}")
        base, kinds = base_images(keyed, network, images, labels, count=settings.images)
        marked = base[
            keyed.permutation("watermarked", len(base))[: max(1, round(settings.watermark_share * len(base)))]
        ]
        trigger = partial(mark, trigger=settings.trigger, keyed=keyed, warp_strength=settings.warp_strength)
        marked = trigger(marked)
        self.marks = [Mark(trigger, label, [torch.clone])]
        self.planting_set = PlantingSet(
            torch.cat([base, marked]),
            torch.cat([(kinds + settings.shift) % network.num_classes, torch.full((len(marked),), label)]),
            torch.arange(len(base) + len(marked)) >= len(base),
        ).arranged(keyed, network.device)
        self.fingerprint = fingerprint(keyed, self.planting_set, images)
        self._network = network
        self._settings = settings

    def plant(self, state: State, history: StateView) -> Planting:
        network, settings = self._network, self._settings
        network.load(state)
        optimiser = planting_optimiser(network, settings.rate)
        list(islice(planting_passes(network, self.planting_set, optimiser, settings.regularisation), settings.passes))
        planted = network.shared()
        # The switch: sites get the task's statistics back, and the planting statistics stay here.
        broadcast = planted | network.running_statistics(state)
        return Planting(broadcast, network.running_statistics(planted), self._retention(planted))

    def measure(self, state: State, planting: Planting, history: StateView) -> Measurement:
        return Measurement({"retention": self._retention(state | planting.secrets)})

    def judge(
        self, evidence: Mapping[str, Measured], excluded: Collection[str], planting: Planting, history: StateView
    ) -> tuple[dict[str, Verdict], State]:
        threshold = self._settings.threshold
        caveat = "; the watermark is weak" if is_weak(planting.strength) else ""
        verdicts = {}
        for name, item in evidence.items():
            retention = item["scores"]["retention"]
            flagged = retention <= threshold
            verdicts[name] = Verdict(
                flagged=flagged,
                reason=f"retention {retention:.1%} is {'at or below' if flagged else 'above'} {threshold:.1%}{caveat}",
                scores=dict(item["scores"]),
                thresholds={"retention": threshold},
            )
        return verdicts, {}

    def condition(self, strength: float | None, history: StateView) -> str:
        return "weak" if is_weak(strength) else "active"

    def _retention(self, state: StateView) -> float:
        self._network.load(state)
        marked = self.planting_set.watermark()
        return marked.retention(self._network.logits(marked.images))


def build(
    network: Network,
    key: bytes,
    *,
    planting_images: Tensor | None = None,
    planting_labels: Tensor | None = None,
    **settings: Any,
) -> Paper:
    require_images(network, "the defence coward-paper")
    check_names("setting", settings, [item.name for item in fields(PaperSettings)])
    return Paper(network, Keyed(key), PaperSettings(**settings), planting_images, planting_labels)
