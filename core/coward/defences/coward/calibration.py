"""From scores to evidence. It knows no signal by name.

A score's share is how far it lies above the usual score, over the signal's threshold. The evidence is the shares' sum.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import median

from coward.defences.coward.config import COMBINED, OWN_LEVEL, PROBATION, WARM_UP, Config
from coward.defences.coward.history import History, Site
from coward.defences.coward.signals.signal import Signal

FEWEST_SITES = 3
MOST_SCORES = 50  # of accepted updates are kept, for each signal


def shares(
    signal: Signal, scores: Mapping[str, float], peers: Collection[str], past: History, config: Config
) -> tuple[dict[str, float], dict[str, float]]:
    """Each site's share, and the level that is to be remembered for it."""
    threshold = config.thresholds[signal.name]
    votes = {peer: scores[peer] for peer in peers if peer in scores}
    if past.in_a_crowd and votes:
        usual = _in_a_crowd(sorted(votes.values()), past.recent.get(signal.name, []))
        threshold = config.crowd_thresholds.get(signal.name, threshold)
        return {site: (score - usual) / (config.leniency * threshold) for site, score in scores.items()}, {}

    threshold *= config.pair if past.present < FEWEST_SITES else 1
    found, levels = {}, {}
    for site, score in scores.items():
        if others := [vote for peer, vote in votes.items() if peer != site]:
            excess, levels[site] = _among_peers(signal, score, median(others), past.sites[site], config)
            # At first the model has yet to learn the site's classes.
            widening = 1 + config.uses(WARM_UP) * config.warm_up / past.sums[site].count ** 4
            found[site] = excess / (config.leniency * widening * threshold)
    return found, levels


def evidence(shares: Collection[float], config: Config) -> float:
    """Above 1, it flags an update."""
    raised = [max(0.0, share) for share in shares]
    return sum(raised) if config.uses(COMBINED) else max(raised, default=0.0)


def _among_peers(signal: Signal, score: float, usual: float, site: Site, config: Config) -> tuple[float, float]:
    """How far a permanent site lies above its peers' `usual` score, and its new level."""
    level = site.levels.get(signal.name)
    if signal.follows_site and config.uses(OWN_LEVEL):  # the level is the fading peak of its own excesses
        level = score - usual if level is None else level
        return score - usual - max(0.0, level), max(score - usual, config.long_fade * level)
    # Honest scores rise as the model settles. That must not let a site back in, so the lowest usual one holds.
    if site.standing.is_out and level is not None and config.uses(PROBATION):
        usual = min(usual, level)
    return score - usual, usual


def _in_a_crowd(votes: Sequence[float], recent: Sequence[float]) -> float:
    """The usual score, from the `recent` accepted ones: a round may be mostly attackers.

    It rises to the lowest fifth of the round's sorted `votes`, so a change that all share flags nobody.
    """
    return max(median(recent or votes), votes[(len(votes) - 1) // 5])
