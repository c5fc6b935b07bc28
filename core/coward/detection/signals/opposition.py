"""Opposition: an update that points against peers who agree with one another, as a reversed one does."""

from collections.abc import Mapping, Sequence

import torch

from coward.detection.sketches import LOGITS
from coward.states import State

FEWEST_PEERS = 2


def log_scores(sketches: Mapping[str, State], peers: Sequence[str]) -> dict[str, float]:
    """How far a site's mean cosine with its peers lies below zero, and theirs with one another above it: the lesser."""
    layers = [key for key in next(iter(sketches.values()), {}) if key not in LOGITS]
    if not layers or len(peers) <= FEWEST_PEERS:
        return {}
    total = {key: sum(sketches[peer][key].float() for peer in peers) for key in layers}

    def cosines(sketch: State) -> tuple[float, float]:
        """Summed over the peers, and with itself."""
        found = [((sketch[key] * total[key]).sum(), sketch[key].float().square().sum()) for key in layers]
        with_peers, with_itself = torch.tensor(found).mean(dim=0).tolist()
        return with_peers, with_itself

    found = {site: cosines(sketch) for site, sketch in sketches.items()}
    towards = {site: with_peers - with_itself * (site in peers) for site, (with_peers, with_itself) in found.items()}
    among, scores = sum(towards[peer] for peer in peers), {}
    for site, own in towards.items():
        others = len(peers) - (site in peers)
        agreement = (among - 2 * own * (site in peers)) / (others * (others - 1))
        scores[site] = 2 * max(0.0, min(agreement, -own / others))
    return scores
