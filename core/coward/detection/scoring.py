"""From a round's sketches to its log scores. These signals compare sites, so they wait for the whole round."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from coward.detection.contributions import Summed
from coward.detection.reference import Entry, Reference, spectrum
from coward.detection.signals import CONTRIBUTION, DIRECTION, OPPOSITION, contribution, direction, opposition
from coward.detection.sketches import ANSWERS, BY_CLASS, HEAD, LOGITS, TEXTURES, hidden_layers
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
    adapted: bool = False,
) -> dict[str, Compared]:
    """`sums` include this round's `sketches`. `peers` are this round's sites that others may be compared with."""
    layers = next(iter(sketches.values()), {})
    adapted = adapted and HEAD in layers and TEXTURES in layers

    def whitened(layer: str, pairs: Mapping[str, list[Tensor]]) -> Iterator[tuple[list[str], Tensor, Tensor, Tensor]]:
        """Some sites, their two sketches each, and the same whitened in both ways."""
        reference = Reference(layer, entries, device)
        covered = list(filter(reference.covers, pairs))
        for start in range(0, len(covered), SITES_AT_ONCE):
            sites = covered[start : start + SITES_AT_ONCE]
            both = torch.stack([torch.stack(pairs[site]) for site in sites]).to(device).float()
            yield sites, both, *reference.whiten(sites, both)

    shares: dict[str, dict[str, float]] = {site: {} for site in sketches}
    gaps: dict[str, list[float]] = {site: [] for site in sketches}
    traced: dict[str, list[Tensor]] = {site: [] for site in sketches}
    for layer in hidden_layers(layers):
        moved = {site: [item[layer], sums[site].long[layer]] for site, item in sketches.items() if item[layer].any()}
        for sites, both, by_inputs, white in whitened(layer, moved):
            for site, (latest, summed) in zip(sites, spectrum(white).cpu(), strict=True):
                shares[site][layer] = direction.log_share(latest)
                gaps[site].append(contribution.log_gap(summed))
            if (influence := influences.get(layer)) is not None:
                evidence = contribution.traced_shares(influence @ both[:, 1], influence @ by_inputs[:, 1])
                for site, own in zip(sites, evidence.cpu(), strict=True):
                    traced[site].append(own)

    by_class: dict[str, list[Tensor]] = {site: [] for site in sketches}
    # Under adapters the planting set's answers tell more of an honest site's skew than of a backdoor.
    for layer in (HEAD, TEXTURES) if adapted else (key for key in BY_CLASS if key in layers):
        summed_twice = {site: [sums[site].long[layer], sums[site].short[layer]] for site in sketches}
        # Only images have textures. With a view fewer, a backdoor in a text or a table would score too low.
        views = 2 if layer == ANSWERS and TEXTURES not in layers else 1
        for sites, both, white, _ in whitened(layer, summed_twice):
            evidence = contribution.shares(white) * (contribution.raised(both) if layer in LOGITS else 1)
            for site, own in zip(sites, evidence.cpu(), strict=True):
                by_class[site] += [own] * views

    compared = {site: Compared() for site in sketches}
    for signal, scores in (
        (DIRECTION, direction.log_scores(shares, dense)),
        (OPPOSITION, opposition.log_scores(sketches, peers)),
    ):
        for site, score in scores.items():
            compared[site].log_scores[signal] = score
    log_score = contribution.adapted_log_score if adapted else contribution.log_score
    for site, item in compared.items():
        if by_class[site] or gaps[site]:
            found = log_score(by_class[site], traced[site], gaps[site])
            item.log_scores[CONTRIBUTION], item.suspected_class = found
    return compared
