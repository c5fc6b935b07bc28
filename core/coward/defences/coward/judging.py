"""A round's judging: add to each site's sums, score them, weigh the evidence, decide, and remember."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

import torch

from coward.defence import Doubt, Measured, Verdict
from coward.defence.registry import WITHDRAWAL
from coward.defences.coward import calibration, reference, signals, size, standing
from coward.defences.coward.config import COMBINED, LENGTH, SIZE, Config
from coward.defences.coward.history import History, Site
from coward.defences.coward.reference import Entry
from coward.defences.coward.scoring import Scores, score_round
from coward.defences.coward.signals.signal import Signal, Traits
from coward.defences.coward.sketches import Summed
from coward.defences.coward.standing import Standing
from coward.leaning import Leaning
from coward.states import StateView

SKETCH = "update"
# Limits on memory.
MOST_SITES, MOST_SUMS, ROUNDS_KEPT = 10_000, 32, 8
ROSTER_ROUNDS = 20
"""Where the caller gives no roster, it is the sites that took part in this many of the latest rounds."""

_BySite = Mapping[str, dict[str, float]]
"""And then by signal."""


@dataclass(frozen=True)
class Judge:
    config: Config
    traits: Traits
    device: torch.device

    def __call__(
        self, measured: Mapping[str, Measured], excluded: Collection[str], past: History, influences: StateView
    ) -> tuple[dict[str, Verdict], History]:
        past = self._enrolled(measured.keys(), excluded, past)
        before = {site: past.sites[site].standing for site in measured}
        usual = size.usual([item["scores"][SIZE] for site, item in measured.items() if site not in excluded])
        sizes = {site: item["scores"][SIZE] / usual for site, item in measured.items()}
        moved = {site: item for site, item in measured.items() if item["norm"] > 0 and sizes[site] <= size.LIMIT}
        peers = [site for site in moved if site not in excluded and not before[site].is_out]

        working = signals.at_work(replace(self.traits, in_a_crowd=past.in_a_crowd), self.config)
        norm = median_high([moved[site]["norm"] for site in peers] or [1.0])
        latest = {site: item["scores"] | {LENGTH: item["norm"] / norm} for site, item in moved.items()}
        sums = {
            site: past.sums.get(site, Summed()).plus(item["sketches"][SKETCH], min(1, item["norm"] / norm), self.config)
            for site, item in moved.items()
        }
        entries = _reference(moved, peers, excluded, past)
        scores = score_round(working, sums, latest, entries, influences, self.traits, self.config, self.device)
        past = replace(past, sums=past.sums | sums)
        shares, levels = self._calibrated(working, scores, peers, past)
        evidence = {site: calibration.evidence(shares[site].values(), self.config) for site in moved}
        after = standing.decide(before, evidence, excluded, past.present, self.config)

        verdicts = {
            site: self._verdict(site, before[site], after[site], shares[site], evidence[site], scores)
            if site in moved
            else _unmoved(after[site], sizes[site])
            for site in measured
        }
        sites = {
            site: replace(past.sites[site], standing=after[site], levels=past.sites[site].levels | levels[site])
            for site in measured
        }
        return verdicts, _remember(replace(past, sites=past.sites | sites), moved, excluded, scores)

    def _enrolled(self, senders: Collection[str], excluded: Collection[str], past: History) -> History:
        """With this round's number, its roster, and an entry for each sender."""
        number, roster = past.rounds + 1, past.roster
        sites = {name: site for name, site in past.sites.items() if name not in senders}
        for name in senders:
            site = past.sites.get(name, Site())
            if name in roster.trusted:
                site = replace(site, standing=Standing.TRUSTED)
            elif site.standing is Standing.TRUSTED:
                site = replace(site, standing=Standing.TAKING_PART)
            sites[name] = replace(site, seen=number)
        recent = (name for name, site in sites.items() if site.seen > number - ROSTER_ROUNDS)
        counted = {*senders} - {*excluded}
        present = {*(recent if roster.sites is None else roster.sites), *counted} - {*excluded}
        in_a_crowd = len(present) > self.config.crowd * len(counted) > 0
        if roster.sites is None and not in_a_crowd:
            present = counted  # the others may have left for good
        sites = dict(list(sites.items())[-max(MOST_SITES, len(senders)) :])
        return replace(past, rounds=number, sites=sites, present=len(present), in_a_crowd=in_a_crowd)

    def _calibrated(
        self, working: Sequence[Signal], scores: Scores, peers: Collection[str], past: History
    ) -> tuple[_BySite, _BySite]:
        """Each site's shares, and its new levels."""
        shares: _BySite = defaultdict(dict)
        levels: _BySite = defaultdict(dict)
        for signal in working:
            values = {site: score.value for site, score in scores[signal.name].items()}
            for by_site, found in zip(
                (shares, levels), calibration.shares(signal, values, peers, past, self.config), strict=True
            ):
                for site, value in found.items():
                    by_site[site][signal.name] = value
        return shares, levels

    def _verdict(
        self,
        site: str,
        before: Standing,
        after: Standing,
        shares: dict[str, float],
        evidence: float,
        scores: Scores,
    ) -> Verdict:
        bar = standing.bar(before, self.config)
        flagged = after.is_out or (after is Standing.TRUSTED and evidence > bar)
        strongest = sorted(shares, key=shares.__getitem__, reverse=True)
        place = "above" if evidence > bar else "within"
        parts = [f"{name} {shares[name]:z.2f}" for name in strongest]
        reason = f"the evidence, {evidence:.2f}, is {place} its threshold of {bar:g} ({', '.join(parts)})"
        reason += "; accepted, as most sites would otherwise be left out" * (evidence > bar and not flagged)
        leanings = [
            Leaning(score.suspected_class, score.cells, round(shares[name], 3))
            for name in strongest
            if (score := scores[name][site]).suspected_class is not None
        ]
        return Verdict(
            flagged=flagged,
            withdrawn=after is Standing.WITHDRAWN and self.config.uses(WITHDRAWAL),
            reason=reason if shares else "no signal can compare it with another update",
            scores=shares | {COMBINED: evidence},
            thresholds=dict.fromkeys((*shares, COMBINED), bar),
            suspected_class=leanings[0].label if flagged and leanings and leanings[0].share > 0 else None,
            leaning=max(leanings, key=lambda item: bool(item.cells), default=None),
        )


def _reference(
    moved: Mapping[str, Measured], peers: Sequence[str], excluded: Collection[str], past: History
) -> list[Entry]:
    """While it is short, the round's own updates fill it up. A lone peer is compared with the site that is out."""
    entries = [entry for entry in past.reference if entry.site not in excluded]
    entries += [_entry(site, moved) for site in peers][: reference.MOST_UPDATES - len(entries)]
    if len({entry.site for entry in entries}) < 2:
        entries += [_entry(site, moved) for site in moved if site not in (*peers, *excluded)]
    return entries


def _entry(site: str, moved: Mapping[str, Measured]) -> Entry:
    return Entry(site, moved[site]["sketches"][SKETCH])


def _unmoved(standing: Standing, change: float) -> Verdict:
    """For an update with nothing to compare: too large to be training, or one that left the parameters alone."""
    if absurd := change > size.LIMIT:
        reason = f"size {change:.3g} is above its threshold of {size.LIMIT:g}"
    else:
        reason = "only the running statistics changed" if change else "the model came back untouched"
        reason += f", so the site is still {standing}" * standing.is_out
    return Verdict(
        flagged=absurd or standing.is_out,
        unusable=absurd,
        reason=reason,
        scores={SIZE: change},
        thresholds={SIZE: size.LIMIT},
    )


def _remember(past: History, moved: Mapping[str, Measured], excluded: Collection[str], scores: Scores) -> History:
    """`past` has this round's standings and sums already. The rest learns from the accepted updates alone."""
    sites = dict(past.sites)
    passed = [site for site in moved if site not in excluded and not sites[site].standing.is_out]
    withdrawn = [site for site in moved if sites[site].standing is Standing.WITHDRAWN]
    doubts = [Doubt(past.rounds - number, site) for site in withdrawn for number in sites[site].accepted]
    sites |= {site: replace(sites[site], accepted=[]) for site in withdrawn}
    for site in passed:
        sites[site] = replace(sites[site], accepted=[*sites[site].accepted, past.rounds][-ROUNDS_KEPT:])
    recent = dict(past.recent)
    for name, found in scores.items():
        added = (found[site].value for site in passed if site in found)
        recent[name] = [*recent.get(name, []), *added][-calibration.MOST_SCORES :]
    entries = [entry for entry in past.reference if entry.site not in moved or entry.site in (*passed, *excluded)]
    # Those absent longest lose their sums first, and then those whose sums are shortest.
    present = sorted(moved, key=lambda site: (past.sums[site].count, site))
    kept = [*(site for site in past.sums if site not in moved), *present][-MOST_SUMS:]
    return replace(
        past,
        norms=(past.norms + ([median_high(moved[site]["norm"] for site in passed)] if passed else []))[-ROUNDS_KEPT:],
        sites=sites,
        recent=recent,
        reference=[*entries, *(_entry(site, moved) for site in passed)][-reference.MOST_UPDATES :],
        sums={site: past.sums[site].stored() for site in kept},
        doubts=doubts,
    )
