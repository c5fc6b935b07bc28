"""The decision, from log scores alone. One model of honest scores serves every signal:

    log score = the round's location + the site's offset + the signal's scale * z

An update is flagged when a z-score passes the margin. A site is named, and so withdrawn, when the evidence of several
rounds does: its contribution, or its record of z-scores. It comes back when its z-scores are ordinary again.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from coward.detection.calibration import Baseline
from coward.detection.parameters import Parameters
from coward.detection.signals import CONTRIBUTION, RECORD, WITH_OFFSETS

MOST_SITES = 10_000  # the most recent are remembered


@dataclass(frozen=True)
class Site:
    offsets: dict[str, float] = field(default_factory=dict)
    """How far above the location its accepted updates have lain."""
    unknown: float = 1.0
    """How little the offsets rest on. It fades with each accepted update."""
    records: dict[str, float] = field(default_factory=dict)
    """A fading sum of its z-scores, which is itself a z-score."""
    named: bool = False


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

    @property
    def above(self) -> list[str]:
        return [signal for signal, z_score in self.z_scores.items() if z_score > self.margins[signal]]

    @property
    def flagged(self) -> bool:
        return self.named or bool(self.above)


@dataclass(frozen=True)
class _Fit:
    """One signal, in one round."""

    location: float
    scale: float
    margin: float
    widest_offset: float

    def deviation(self, log_score: float, offset: float) -> float:
        return log_score - self.location - min(offset, self.widest_offset)

    def z_score(self, log_score: float, offset: float, unknown: float) -> float:
        return self.deviation(log_score, offset + unknown * self.widest_offset) / self.scale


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
    voters = [name for name in counted if not sites[name].named] or counted
    presence = len(scored) / len(model.sites | sites) if scored else 1.0
    fits = {
        signal: _fit(parameters, model, signal, votes, presence)
        for signal in parameters.least_scales
        if (votes := [scored[name].log_scores[signal] for name in voters if signal in scored[name].log_scores])
    }
    judged = {name: _judge(parameters, fits, sites[name], scored[name], records) for name in scored}
    findings = {name: finding for name, (finding, _) in judged.items()}

    baselines = dict(model.baselines)
    for signal, fit in fits.items():
        deviations = [
            fit.deviation(scored[name].log_scores[signal], sites[name].offsets.get(signal, 0))
            for name in counted
            if signal in scored[name].log_scores and not findings[name].flagged
        ]
        baselines[signal] = baselines.get(signal, Baseline()).after(fit.location, deviations, parameters.window)
    absent = [item for item in model.sites.items() if item[0] not in scored]
    remembered = [*absent, *((name, site) for name, (_, site) in judged.items())][-MOST_SITES:]
    return findings, Model(baselines, dict(remembered))


def _fit(parameters: Parameters, model: Model, signal: str, votes: list[float], presence: float) -> _Fit:
    baseline, least = model.baselines.get(signal, Baseline()), parameters.least_scales[signal]
    scale = baseline.scale(least, len(model.sites) / (len(model.sites) + parameters.prior_sites))
    # A permanent site's own data put it where it is. Among interchangeable sites, one that stays apart is suspect.
    widest = parameters.widest_offset * least * presence**2 if signal in WITH_OFFSETS else 0.0
    location = baseline.locate(votes, scale, presence)
    # Any signal flags, so their false positives add up.
    return _Fit(location, scale, baseline.margin(parameters, parameters.budget / len(parameters.least_scales)), widest)


def _judge(
    parameters: Parameters, fits: Mapping[str, _Fit], site: Site, scored: Scored, with_records: bool
) -> tuple[Finding, Site]:
    fade, found = parameters.fade, {signal: score for signal, score in scored.log_scores.items() if signal in fits}
    z_scores = {
        signal: fits[signal].z_score(score, site.offsets.get(signal, 0), site.unknown)
        for signal, score in found.items()
    }
    margins = {signal: fits[signal].margin for signal in found}
    latest = [signal for signal in found if signal != CONTRIBUTION]
    # One round counts for no more than the margin, so that a single wild update names nobody.
    records = site.records | {
        signal: fade * site.records.get(signal, 0)
        + math.sqrt(1 - fade**2) * max(-1, min(z_scores[signal], margins[signal]))
        for signal in latest
    }
    ordinary = max(z_scores.values(), default=0) < parameters.ordinary
    named = site.named and not ordinary
    if with_records and (rising := [signal for signal in latest if z_scores[signal] >= parameters.ordinary]):
        worst = max(rising, key=lambda signal: records[signal] / margins[signal])
        z_scores[RECORD], margins[RECORD] = records[worst], margins[worst]
        named |= records[worst] > parameters.naming * margins[worst]
    if CONTRIBUTION in found:
        margins[CONTRIBUTION] *= 1 + parameters.short_sum / scored.summed**2
        named |= z_scores[CONTRIBUTION] > margins[CONTRIBUTION]
    finding = Finding(z_scores, margins, named, ordinary)

    offsets, unknown = site.offsets, site.unknown
    if not finding.flagged:
        above = {signal: max(0.0, found[signal] - fits[signal].location) for signal in found if signal in WITH_OFFSETS}
        offsets = {signal: fade * offsets.get(signal, now) + (1 - fade) * now for signal, now in above.items()}
        unknown *= fade
    elif finding.above == [CONTRIBUTION] and not site.named:
        # The model is about to forget this site's images, and its past then says nothing of its next updates.
        offsets, unknown = {}, 1.0
    return finding, replace(site, offsets=offsets, unknown=unknown, records=records, named=named)
