"""From a round's sketches to its log scores. These signals compare sites, so they wait for the whole round."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from coward.detection.contributions import Summed
from coward.detection.reference import Entry, Reference, spectrum
from coward.detection.signals import CONTRIBUTION, DIRECTION, OPPOSITION, contribution, direction, opposition
from coward.detection.signals.contribution import View
from coward.detection.sketches import ANSWERS, BY_CLASS, LOGITS, TEXTURES, hidden_layers
from coward.states import State, StateView

SITES_AT_ONCE = 32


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
    influences: StateView,
    device: torch.device | str,
) -> dict[str, Compared]:
    """`sums` include this round's `sketches`. `peers` are this round's sites that others may be compared with."""
    layers = next(iter(sketches.values()), {})

    def stacked(layer: str, pairs: Mapping[str, list[Tensor]]) -> Iterator[tuple[list[str], Tensor, Reference]]:
        """Some sites, their two sketches each, and a reference that covers them."""
        reference = Reference(layer, entries, device)
        covered = list(filter(reference.covers, pairs))
        for start in range(0, len(covered), SITES_AT_ONCE):
            sites = covered[start : start + SITES_AT_ONCE]
            yield sites, torch.stack([torch.stack(pairs[site]) for site in sites]).to(device).float(), reference

    shares: dict[str, dict[str, float]] = {site: {} for site in sketches}
    gaps: dict[str, list[float]] = {site: [] for site in sketches}
    traced: dict[str, list[Tensor]] = {site: [] for site in sketches}
    for layer in hidden_layers(layers):
        moved = {site: [item[layer], sums[site].long[layer]] for site, item in sketches.items() if item[layer].any()}
        for sites, both, reference in stacked(layer, moved):
            by_inputs, white = reference.whiten(sites, both)
            for site, (latest, summed) in zip(sites, spectrum(white).cpu(), strict=True):
                shares[site][layer] = direction.log_share(latest)
                gaps[site].append(contribution.log_gap(summed))
            if (influence := influences.get(layer)) is not None:
                evidence = contribution.traced_shares(influence @ both[:, 1], influence @ by_inputs[:, 1])
                for site, own in zip(sites, evidence.cpu(), strict=True):
                    traced[site].append(own)

    views: dict[str, list[View]] = {site: [] for site in sketches}
    for layer in (key for key in BY_CLASS if key in layers):
        # Only images have textures. Elsewhere the planting set takes their place.
        weight = contribution.PLANTED if layer == ANSWERS and TEXTURES in layers else 1.0
        summed_twice = {site: [sums[site].long[layer], sums[site].short[layer]] for site in sketches}
        for sites, both, reference in stacked(layer, summed_twice):
            whitened, _ = reference.whiten(sites, torch.cat([both, reference.others(sites)], dim=1))
            white, others = whitened.split([2, 1], dim=1)
            evidence = contribution.shares(white) * (contribution.raised(both) if layer in LOGITS else 1)
            found = torch.stack([evidence, contribution.agreement(white, others), white.norm(dim=-1)], dim=1).cpu()
            for site, (own, agreed, length) in zip(sites, found, strict=True):
                views[site].append(View(weight, own, agreed, length / torch.tensor(sums[site].counts)[:, None]))

    compared = {site: Compared() for site in sketches}
    for signal, scores in (
        (DIRECTION, direction.log_scores(shares, dense)),
        (OPPOSITION, opposition.log_scores(sketches, peers)),
    ):
        for site, score in scores.items():
            compared[site].log_scores[signal] = score
    for site, item in compared.items():
        if views[site] or gaps[site]:
            score, item.suspected_class = contribution.log_score(views[site], traced[site], gaps[site])
            item.log_scores[CONTRIBUTION] = score
    return compared
