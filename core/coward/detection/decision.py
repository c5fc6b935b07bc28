"""The decision, from log scores alone. One model of honest scores serves every signal:

    log score = the round's location + the site's offset + the signal's scale * z

An update is flagged when a z-score passes the margin. A site is named, and so withdrawn, when the evidence of several
rounds does: its contribution, alone or with another's, or its record. It comes back once its z-scores are ordinary.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from coward.detection.calibration import Baseline, margin
from coward.detection.contributions import LONG
from coward.detection.parameters import Parameters
from coward.detection.signals import COLLISION, COLLUSION, COMBINED, CONTRIBUTION, RECORD, WITH_OFFSETS

MOST_SITES = 10_000  # the most recent are remembered
OF_SUMS = (CONTRIBUTION, COLLUSION)


@dataclass(frozen=True)
class Site:
    offsets: dict[str, float] = field(default_factory=dict)
    """How far above the location its accepted updates have lain."""
    unknown: float = 1.0
    """How little the offsets rest on: 1 for a new site, more for a forgotten one. Each accepted update lowers it."""
    records: dict[str, float] = field(default_factory=dict)
    """A fading sum of its z-scores, in margins."""
    named: bool = False
    doubt: float = 0.0
    """How often it has been named. Each accepted update lowers it."""


@dataclass(frozen=True)
class Model:
    """Of ordinary scores. `baselines` are by signal."""

    baselines: dict[str, Baseline] = field(default_factory=dict)
    sites: dict[str, Site] = field(default_factory=dict)


@dataclass(frozen=True)
class Scored:
    log_scores: dict[str, float]
    summed: float = 1.0
    """How many updates its contribution holds, counted as they fade."""


@dataclass(frozen=True)
class Finding:
    z_scores: dict[str, float]
    margins: dict[str, float]
    named: bool
    ordinary: bool
    spared: bool = False
    """Most sites would have been flagged, and the evidence against this one was the weaker."""

    @property
    def above(self) -> list[str]:
        return [signal for signal, z_score in self.z_scores.items() if z_score > self.margins[signal]]

    @property
    def flagged(self) -> bool:
        return not self.spared and (self.named or bool(self.above))


@dataclass(frozen=True)
class _Fit:
    """One signal, in one round."""

    location: float
    scale: float
    margin: float
    widest_offset: float

    def deviation(self, log_score: float, offset: float, unknown: float) -> float:
        return log_score - self.location - min(offset, max(1.0, unknown) * self.widest_offset)

    def z_score(self, log_score: float, offset: float, unknown: float) -> float:
        return self.deviation(log_score, max(0.0, offset) + unknown * self.widest_offset, unknown) / self.scale


def decide(
    parameters: Parameters,
    model: Model,
    scored: Mapping[str, Scored],
    excluded: Collection[str],
    *,
    records: bool = True,
) -> tuple[dict[str, Finding], Model]:
    """The round's findings, and the model after it. An excluded site is judged, and has no effect on the others."""
    sites = {name: model.sites.get(name, Site()) for name in scored}
    counted = [name for name in scored if name not in excluded]
    known = len(model.sites | sites)
    presence = len(scored) / known if scored else 1.0
    suspects = max(1, sum(sites[name].named for name in counted))
    fits = {
        signal: _fit(parameters, model, signal, votes, known, presence, suspects)
        for signal in parameters.least_scales
        if (votes := [scored[name].log_scores[signal] for name in counted if signal in scored[name].log_scores])
    }
    judged = {name: _judge(parameters, fits, sites[name], scored[name], presence, records) for name in scored}
    findings = _spare_most({name: finding for name, (finding, _) in judged.items()}, known)
    after = {name: _learn(parameters, fits, site, scored[name], findings[name]) for name, (_, site) in judged.items()}

    baselines = dict(model.baselines)
    for signal, fit in fits.items():
        deviations = [
            fit.deviation(scored[name].log_scores[signal], max(0.0, sites[name].offsets.get(signal, 0)), 1.0)
            for name in counted
            if signal in scored[name].log_scores and not findings[name].flagged
        ]
        baselines[signal] = baselines.get(signal, Baseline()).after(fit.location, deviations, parameters.window)
    absent = [item for item in model.sites.items() if item[0] not in scored]
    remembered = [*absent, *after.items()][-MOST_SITES:]
    return findings, Model(baselines, dict(remembered))


def _fit(
    parameters: Parameters, model: Model, signal: str, votes: list[float], sites: int, presence: float, suspects: int
) -> _Fit:
    baseline, least = model.baselines.get(signal, Baseline()), parameters.least_scales[signal]
    scale = baseline.scale(least, len(model.sites) / (len(model.sites) + parameters.prior_sites))
    # A permanent site's own data put it where it is. Among interchangeable sites, one that stays apart is suspect.
    widest = parameters.widest_offset * least * presence**2 if signal in WITH_OFFSETS else 0.0
    location = baseline.locate(votes, scale, presence)
    if signal == CONTRIBUTION and len(votes) > suspects:
        # Among three sites the median is the higher honest score, and one with skewed classes would hide a poisoner.
        # So the highest is left out, or one for each site that is named.
        location += presence * (median(sorted(votes)[:-suspects]) - location)
    # Any signal flags, so their false positives add up. Some is kept for pairs of them, more as the budget grows.
    budget = parameters.budget / len(parameters.least_scales) / (1 + parameters.budget)
    # A sum's margin widens by its own length instead. Both at once would last until the backdoor had been learned.
    seen = math.inf if signal == CONTRIBUTION else len(baseline.deviations)
    return _Fit(location, scale, margin(parameters, budget, sites, seen), widest)


def _judge(
    parameters: Parameters, fits: Mapping[str, _Fit], site: Site, scored: Scored, presence: float, with_records: bool
) -> tuple[Finding, Site]:
    """With the site, as far as it does not depend on the verdict."""
    found = {signal: score for signal, score in scored.log_scores.items() if signal in fits}
    z_scores = {
        signal: fits[signal].z_score(score, site.offsets.get(signal, 0), site.unknown)
        for signal, score in found.items()
    }
    margins = {signal: fits[signal].margin for signal in found}
    bars = dict.fromkeys(found, parameters.ordinary) | {CONTRIBUTION: parameters.returning}
    named = site.named and not all(z_scores[signal] < bars[signal] * margins[signal] for signal in found)
    if CONTRIBUTION in found:
        widening = min(parameters.short_sum, parameters.permanent_sum / presence**2) / scored.summed**2
        margins[CONTRIBUTION] *= (1 + widening) * max(parameters.ordinary, parameters.relapse**site.doubt)
    shares = {signal: z_scores[signal] / margins[signal] for signal in found}
    raised = {signal: share for signal, share in shares.items() if share >= parameters.ordinary}

    # Two scores that are raised together are evidence as their sum is: its z-score is theirs over the root of two.
    if CONTRIBUTION in found and COLLUSION in scored.log_scores:
        z_scores[COLLUSION] = math.sqrt(2) * fits[CONTRIBUTION].z_score(scored.log_scores[COLLUSION], 0, 0)
        margins[COLLUSION] = margins[CONTRIBUTION]
    # A site that begins to poison can be learned in the one round in which no signal is yet sure.
    pair = raised.get(CONTRIBUTION, 0), max(raised.get(signal, 0) for signal in WITH_OFFSETS)
    if all(0 < share <= 1 for share in pair):
        z_scores[COMBINED], margins[COMBINED] = sum(pair) / math.sqrt(2), 1.0
    named |= any(z_scores[signal] > margins[signal] for signal in OF_SUMS if signal in z_scores)

    records = _records(parameters.fade, site, shares, margins)
    if with_records and (rising := [records[signal] for signal in records if signal in raised]):
        z_scores[RECORD], margins[RECORD] = max(rising), parameters.record
        named |= z_scores[RECORD] > parameters.naming
    return Finding(z_scores, margins, named, ordinary=not raised), replace(site, records=records)


def _records(fade: float, site: Site, shares: Mapping[str, float], margins: Mapping[str, float]) -> dict[str, float]:
    """After a round whose z-scores are these `shares` of their margins.

    One round counts for no more than the margin, so that a single wild update names nobody. A site with unusual
    classes is a little apart, and pulls a little against its peers, in every round. So faint evidence adds up in
    collision alone.
    """
    records = dict(site.records)
    for signal in sorted(shares.keys() - {CONTRIBUTION}):
        share = max(-1 / margins[signal], min(1.0, shares[signal]))
        share = share if signal == COLLISION else float(share == 1)
        records[signal] = fade * records.get(signal, 0) + math.sqrt(1 - fade**2) * share
    return records


def _spare_most(findings: dict[str, Finding], sites: int) -> dict[str, Finding]:
    """Most sites are honest, so no more than half of the federation's are ever flagged."""

    def strength(name: str) -> tuple[bool, float]:
        finding = findings[name]
        return finding.named, max((z / finding.margins[signal] for signal, z in finding.z_scores.items()), default=0)

    flagged = sorted((name for name, finding in findings.items() if finding.flagged), key=strength, reverse=True)
    return findings | {name: replace(findings[name], named=False, spared=True) for name in flagged[sites // 2 :]}


def _learn(parameters: Parameters, fits: Mapping[str, _Fit], site: Site, scored: Scored, finding: Finding) -> Site:
    fade = parameters.fade
    if not finding.flagged:
        above = {signal: score - fits[signal].location for signal, score in scored.log_scores.items() if signal in fits}
        offsets = {
            signal: fade * site.offsets.get(signal, now) + (1 - fade) * now
            for signal, now in above.items()
            if signal in WITH_OFFSETS
        }
        return replace(site, offsets=offsets, unknown=fade * site.unknown, named=False, doubt=LONG * site.doubt)
    # The model is about to forget a site that its contribution alone names, so its offsets say little of what follows.
    # Not so soon again, though, or that would hide the collision of a poisoner who keeps coming back.
    newly = finding.named and not site.named
    by_sums = {*finding.above} <= {*OF_SUMS, COMBINED}
    forgotten = parameters.forgotten * (1 - site.doubt) if newly and by_sums else 0
    return replace(site, unknown=max(site.unknown, forgotten), named=finding.named, doubt=site.doubt + newly)
