"""Collusion: sites that teach the same backdoor are each whitened by the other, so none of them looks new.

So the sites that lean most towards a class are compared again, with the rest alone. They are a third of the round, or
two: without half of the sites, too little of the class is left, and an honest site that has much of it looks new.
"""

from collections.abc import Callable, Collection, Mapping

import torch

from coward.detection.signals.contribution import Evidence

FEWEST_OUTSIDE = 3  # peers to compare a group with; beside two odd scanners, two ordinary sites look new
MOST_CLASSES = 2  # are tried in a round, as each costs a second comparison


def log_scores(
    evidence: Mapping[str, Evidence],
    peers: Collection[str],
    among_the_rest: Callable[[Collection[str]], Mapping[str, Evidence]],
) -> dict[str, tuple[float, int]]:
    """For the peers that were tried, each with its class. `among_the_rest` compares a group with the sites outside it.

    A site's score is no higher than a second member's for that class, so it takes two to raise it.
    """
    sites = [site for site in peers if evidence[site].has_classes]
    if (size := min(max(2, len(evidence) // 3), len(sites) - FEWEST_OUTSIDE)) < 2:
        return {}
    leanings = torch.stack([evidence[site].leaning() for site in sites]).topk(size, dim=0)
    found: dict[str, tuple[float, int]] = {}
    for label in leanings.values[1].topk(MOST_CLASSES).indices.tolist():
        group = among_the_rest([sites[place] for place in leanings.indices[:, label]])
        scores = {site: float(item.by_class()[label]) for site, item in group.items() if item.has_classes}
        for site, score in scores.items() if len(scores) > 1 else ():
            shared = min(score, sorted(scores.values())[-2]), label
            found[site] = max(shared, found.get(site, shared))
    return found
