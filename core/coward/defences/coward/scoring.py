"""From a round's sums to its scores. The signals compare sites, so they wait for the whole round."""

from collections.abc import Mapping, Sequence

import torch
from torch.nn import functional

from coward.defences.coward.config import ALLIES, Config
from coward.defences.coward.reference import Entry, layers
from coward.defences.coward.signals.signal import Score, Signal, Traits
from coward.defences.coward.sketches import HEAD, Summed
from coward.states import State, StateView

FEWEST_OTHERS = 3

Scores = dict[str, dict[str, Score]]
"""By signal, and then by site."""


def score_round(
    signals: Sequence[Signal],
    sums: Mapping[str, Summed],
    measured: Mapping[str, Mapping[str, float]],
    entries: Sequence[Entry],
    influences: StateView,
    traits: Traits,
    config: Config,
    device: torch.device,
) -> Scores:
    readings: dict[str, dict[str, State]] = {signal.name: {site: {} for site in sums} for signal in signals}
    known = {entry.site for entry in entries}
    peers = [site for site in sums if site in known]
    apart = {site: {site, *allies} for site, allies in _allies(sums, peers, config).items()}
    for layer in layers(sums, entries, apart, influences, config, device):
        for signal in signals:
            if (found := signal.read(layer, traits, config)) is not None:
                for site, reading in zip(layer.sites, found.cpu(), strict=True):
                    readings[signal.name][site][layer.key] = reading
    return {
        signal.name: {
            site: score
            for site, own in readings[signal.name].items()
            if (score := signal.score(own, measured[site], config))
        }
        for signal in signals
    }


def _allies(sums: Mapping[str, Summed], peers: Sequence[str], config: Config) -> dict[str, list[str]]:
    """For each site, the peers whose heads have moved most like its own. Colluders would whiten each other away."""
    count = min(int(config.allies * (len(peers) - 1)), len(peers) - 1 - FEWEST_OTHERS) if config.uses(ALLIES) else 0
    if count < 1 or HEAD not in sums[peers[0]].long:
        return {site: [] for site in sums}
    heads = {site: functional.normalize(item.long[HEAD].flatten().float(), dim=0) for site, item in sums.items()}
    theirs, found = torch.stack([heads[peer] for peer in peers]), {}
    for site, head in heads.items():
        ranked = (peers[place] for place in (theirs @ head).argsort(descending=True))
        found[site] = [peer for peer in ranked if peer != site][:count]
    return found
