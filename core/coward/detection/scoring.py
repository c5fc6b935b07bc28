"""From a round's sketches to its log scores. These signals compare sites, so they wait for the whole round."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch

from coward.detection.contributions import Summed
from coward.detection.reference import Entry, Reference, spectrum
from coward.detection.signals import (
    COLLUSION,
    CONTRIBUTION,
    DIRECTION,
    OPPOSITION,
    collusion,
    contribution,
    direction,
    opposition,
)
from coward.detection.signals.contribution import Evidence
from coward.detection.sketches import BY_CLASS, hidden_layers
from coward.states import State, StateView

SITES_AT_ONCE = 32


@dataclass
class Compared:
    log_scores: dict[str, float] = field(default_factory=dict)
    classes: dict[str, int | None] = field(default_factory=dict)
    """By signal, the class that it points to."""


def compare(
    sketches: Mapping[str, State],
    sums: Mapping[str, Summed],
    peers: Sequence[str],
    entries: Sequence[Entry],
    dense: Collection[str],
    influences: StateView,
    device: torch.device | str,
    *,
    in_groups: bool = True,
) -> dict[str, Compared]:
    """`sums` include this round's `sketches`. `peers` are this round's sites that others may be compared with."""

    def among_the_rest(group: Collection[str]) -> dict[str, Evidence]:
        rest = [entry for entry in entries if entry.site not in group]
        return _whitened({site: sketches[site] for site in group}, sums, rest, influences, device)[1]

    shares, evidence = _whitened(sketches, sums, entries, influences, device)
    compared = {site: Compared() for site in sketches}
    for signal, scores in (
        (DIRECTION, direction.log_scores(shares, dense)),
        (OPPOSITION, opposition.log_scores(sketches, peers)),
    ):
        for site, score in scores.items():
            compared[site].log_scores[signal] = score
    alone = {site: item.log_score() for site, item in evidence.items() if item.outputs or item.gaps}
    shared = collusion.log_scores(evidence, peers, among_the_rest) if in_groups else {}
    for signal, pointing in ((CONTRIBUTION, alone), (COLLUSION, shared)):
        for site, (score, label) in pointing.items():
            compared[site].log_scores[signal], compared[site].classes[signal] = score, label
    return compared


def _whitened(
    sketches: Mapping[str, State],
    sums: Mapping[str, Summed],
    entries: Sequence[Entry],
    influences: StateView,
    device: torch.device | str,
) -> tuple[dict[str, dict[str, float]], dict[str, Evidence]]:
    """For each site: what `direction` finds in each layer of its update, and what its sums show."""
    layers = next(iter(sketches.values()), {})
    shares: dict[str, dict[str, float]] = {site: {} for site in sketches}
    evidence = {site: Evidence() for site in sketches}
    for layer in [*hidden_layers(layers), *(key for key in BY_CLASS if key in layers)]:
        reference, by_class = Reference(layer, entries, device), layer in BY_CLASS
        covered = [
            site for site, item in sketches.items() if reference.covers(site) and (by_class or item[layer].any())
        ]
        for start in range(0, len(covered), SITES_AT_ONCE):
            sites = covered[start : start + SITES_AT_ONCE]
            others = reference.others(sites)
            own = [
                torch.stack([sketches[site][layer], sums[site].long[layer], sums[site].short[layer]]) for site in sites
            ]
            stack = torch.cat([torch.stack(own).to(device).float(), others.total], dim=1)
            if not by_class:
                for site, (latest, summed) in zip(sites, spectrum(others.whiten(stack[:, :2])).cpu(), strict=True):
                    shares[site][layer] = direction.log_share(latest)
                    evidence[site].gaps.append(contribution.log_gap(summed))
            if by_class or layer in influences:
                rows = stack[:, 1:] if by_class else influences[layer] @ stack[:, 1:]
                counts = torch.tensor([sums[site].counts for site in sites])
                for site, view in zip(sites, contribution.views(rows, others.whiten_inputs(rows), counts), strict=True):
                    (evidence[site].outputs if by_class else evidence[site].hidden).append(view)
    return shares, evidence
