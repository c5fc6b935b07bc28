"""From a round's sketches to its log scores. These signals compare sites, so they wait for the whole round."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from coward.detection.contributions import Summed
from coward.detection.reference import Entry, Reference, spectrum
from coward.detection.signals import CONTRIBUTION, DIRECTION, OPPOSITION, contribution, direction, opposition
from coward.detection.sketches import ANSWERS, HEAD, hidden_layers
from coward.states import State


@dataclass
class Compared:
    log_scores: dict[str, float] = field(default_factory=dict)
    suspected_class: int | None = None


def compare(
    sketches: Mapping[str, State],
    sums: Mapping[str, Summed],
    peers: Sequence[str],
    entries: Sequence[Entry],
    dense: Collection[str],
) -> dict[str, Compared]:
    """`sums` include this round's `sketches`. `peers` are this round's sites that others may be compared with."""
    layers = next(iter(sketches.values()), {})
    shares: dict[str, dict[str, float]] = {site: {} for site in sketches}
    gaps: dict[str, list[float]] = {site: [] for site in sketches}
    for layer in hidden_layers(layers):
        reference = Reference(layer, entries)
        for site, sketch in sketches.items():
            both = torch.stack([sketch[layer], sums[site].long[layer]]).float()
            if sketch[layer].any() and (white := reference.whiten(site, both)) is not None:
                latest, summed = spectrum(white)
                shares[site][layer] = direction.log_share(latest)
                gaps[site].append(contribution.log_gap(summed))

    by_class: dict[str, Tensor] = {}
    for layer in (key for key in (HEAD, ANSWERS) if key in layers):
        reference = Reference(layer, entries)
        for site in sketches:
            both = torch.stack([sums[site].long[layer], sums[site].short[layer]]).float()
            if (white := reference.whiten(site, both)) is not None:
                evidence = contribution.shares(white) * (contribution.raised(both) if layer == ANSWERS else 1)
                by_class[site] = by_class.get(site, 0) + evidence

    compared = {site: Compared() for site in sketches}
    for signal, scores in (
        (DIRECTION, direction.log_scores(shares, dense)),
        (OPPOSITION, opposition.log_scores(sketches, peers)),
    ):
        for site, score in scores.items():
            compared[site].log_scores[signal] = score
    for site, item in compared.items():
        if site in by_class or gaps[site]:
            item.log_scores[CONTRIBUTION], item.suspected_class = contribution.log_score(by_class.get(site), gaps[site])
    return compared
