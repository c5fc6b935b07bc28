"""The default defence's decision on one round, and what the round teaches it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low

from coward.defence import Measured, Verdict
from coward.defences import is_weak
from coward.detection import hindsight
from coward.detection.calibration import ORDINARY_WITHIN, Baseline, margin
from coward.detection.comparison import compare
from coward.detection.signals import Signal, record
from coward.detection.size_effects import SIZE
from coward.detection.state import History
from coward.states import State
from coward.watermark.subspace import TaskSubspace

NORMS_KEPT = 5
MANY_SITES = 8
FEW_SITES = 3  # below this, a round's own median may be an attacker's


@dataclass(frozen=True)
class Panel:
    signals: Sequence[Signal]
    summed: bool
    """Whether a site's record counts too."""
    budget: float


class Judgement:
    """Sites in `excluded`, and those that sent the broadcast back, have no effect on others or on the history."""

    def __init__(
        self, panel: Panel, past: History, evidence: Mapping[str, Measured], excluded: Collection[str]
    ) -> None:
        self._signals, self._summed, self._past, self._evidence = panel.signals, panel.summed, past, evidence
        self._budget = panel.budget / (len(panel.signals) + panel.summed)  # any score flags, so false positives add up
        moved = [site for site, item in evidence.items() if item["norm"] > 0]
        self._counted = [site for site in moved if site not in excluded]
        self._settled = past.calibrated and len(self._counted) >= MANY_SITES
        if len(self._counted) < MANY_SITES:
            wider = {name: replace(item, scale=item.scale.among_few()) for name, item in past.baselines.items()}
            self._past = replace(past, baselines=wider)
        usual = median(past.norms or [evidence[site]["norm"] for site in self._counted] or [1.0])
        self._sizes = {site: math.log(evidence[site]["norm"] / usual) for site in moved}

        self._points: dict[tuple[str, str], tuple[float, float]] = {}
        self._plain: dict[tuple[str, str], float] = {}  # positions with no allowance for stature
        self._apart: dict[str, set[str]] = {}
        self._scores = {site: dict(item["scores"]) for site, item in evidence.items()}
        for signal in panel.signals:
            self._score(signal)
        self._weigh(self._counted)
        # Attackers whom one signal has caught must not set the level of another.
        self._weigh(self._passed() or self._counted)
        # Nor must a minority that passes narrowly lift the level for itself.
        ordinary = list(filter(self._is_ordinary, passed := self._passed()))
        if past.calibrated and len(passed) / 2 < len(ordinary) < len(passed):
            self._weigh(ordinary)

    def verdicts(self, strength: float | None) -> dict[str, Verdict]:
        caveats = {
            "still calibrating": not self._past.calibrated,
            "the watermark is weak": is_weak(strength),
            f"thresholds are unreliable with fewer than {FEW_SITES} sites": len(self._counted) < FEW_SITES,
        }
        notes = [caveat for caveat, applies in caveats.items() if applies]
        return {site: self._verdict(site, notes) for site in self._evidence}

    def history(self, subspace: TaskSubspace) -> History:
        past = self._past
        passed = self._passed()
        ordinary = [site for site in passed if self._is_ordinary(site)]
        norms = [self._evidence[site]["norm"] for site in passed]
        baselines, trends, memories = {}, {}, {}
        for signal in self._signals:
            name = signal.name
            baselines[name] = past.baselines[name].after(list(self._column(name, self._voters).values()), self._budget)
            trends[name] = past.trends[name].after([self._points[name, site] for site in self._column(name, passed)])
            teachers = [site for site in ordinary if site not in self._apart[name]]
            memories[name] = signal.learn(past.memories[name], list(self._sketches(name, teachers).values()))

        early = past.early + [self._as_early(site) for site in (() if past.calibrated else passed)]
        ready = all(baseline.calibrated for baseline in baselines.values())
        spreads = {name: baseline.spread for name, baseline in baselines.items()}
        margins = {name: margin(self._budget) * spread for name, spread in spreads.items()}
        return History(
            rounds=past.rounds + 1,
            norms=(past.norms + ([median_low(norms)] if norms else []))[-NORMS_KEPT:],
            baselines={signal.name: replace(baselines[signal.name], scale=signal.scale) for signal in self._signals},
            trends=trends,
            memories=memories,
            subspace=subspace.learn(past.subspace, list(self._sketches(TaskSubspace.name, passed).values())),
            size_effects=past.size_effects.after(
                {site: self._stature(site, baselines) for site in (ordinary if past.calibrated else passed)},
                spreads if past.calibrated else None,
            ),
            record=past.record.after(
                {site: self._standings[site] for site in self._counted if site in self._standings}
            ),
            offsets=past.offsets if past.calibrated or not ready else hindsight.habits(early),
            previous_sites=self._counted,
            early=[] if ready else early[: hindsight.UPDATES],
            doubts=hindsight.doubts(early, margins, past.rounds + 1) if ready else [],
        )

    def _score(self, signal: Signal) -> None:
        name, scale, past, trend = signal.name, signal.scale, self._past, self._past.trends[signal.name]
        previous, memory = set(past.previous_sites), past.memories[name]
        asked = [site for site in self._sizes if site in previous or not memory]
        compared = compare(signal, memory, self._sketches(name, self._sizes), asked, self._counted)
        self._apart[name] = compared.apart
        for site, size in self._sizes.items():
            found = (compared.scores.get(site), self._scores[site].get(name))
            if (score := max((item for item in found if item is not None), default=None)) is None:
                continue
            explained = past.size_effects.explained(site, size)
            self._points[name, site] = point = score * math.exp(-scale.growth * explained), size - explained
            excused = size if scale.size_excuses or not self._settled else explained
            self._plain[name, site] = scale.position(trend.at_usual_size(score, excused))
            allowed = trend.at_usual_size(point[0], excused - explained)
            needed = scale.score(self._plain[name, site] - past.size_effects.of(site, name))
            self._scores[site][name] = max(allowed, needed) if past.calibrated else allowed

    def _stature(self, site: str, baselines: Mapping[str, Baseline]) -> dict[str, float]:
        return {SIZE: self._sizes[site]} | {
            name: self._plain[name, site] - baseline.level
            for name, baseline in baselines.items()
            if (name, site) in self._plain and baseline.level is not None
        }

    def _weigh(self, voters: list[str]) -> None:
        """Sets the thresholds and each site's record, with the levels that the scores of `voters` give."""
        self._voters = voters
        self._thresholds = {record.NAME: margin(self._budget)} if self._summed else {}
        self._standings: dict[str, list[float]] = {}
        for name, baseline in self._past.baselines.items():
            votes = list(self._column(name, voters).values())
            if (threshold := baseline.threshold(votes, self._budget)) is not None:
                self._thresholds[name] = threshold
            for site, standing in baseline.standings(self._column(name, self._sizes), votes, self._budget).items():
                habit = self._past.offsets.get(site, {}).get(name, 0.0) / baseline.spread
                self._standings.setdefault(site, []).append(standing - min(habit, ORDINARY_WITHIN))
        for site, standings in self._standings.items() if self._summed else ():
            self._scores[site][record.NAME] = self._past.record.score(site, standings)

    def _column(self, signal: str, sites: Collection[str]) -> dict[str, float]:
        return {site: self._scores[site][signal] for site in sites if signal in self._scores[site]}

    def _passed(self) -> list[str]:
        return [site for site in self._counted if not self._above(site)]

    def _sketches(self, name: str, sites: Collection[str]) -> dict[str, State]:
        return {site: self._evidence[site]["sketches"].get(name, {}) for site in sites}

    def _limits(self, site: str) -> dict[str, float]:
        """An untouched model can carry no backdoor, so nothing limits it."""
        names = self._scores[site] if site in self._sizes else ()
        return {name: self._thresholds[name] for name in names if name in self._thresholds}

    def _above(self, site: str) -> list[str]:
        return [name for name, limit in self._limits(site).items() if self._scores[site][name] > limit]

    def _is_ordinary(self, site: str) -> bool:
        """Others pass up to the threshold, but only such an update may teach a signal."""
        return max([self._scores[site].get(record.NAME, 0), *self._standings.get(site, ())]) <= ORDINARY_WITHIN

    def _as_early(self, site: str) -> hindsight.Early:
        scores = self._scores[site]
        known = [signal for signal in self._signals if signal.name in scores]
        return (
            self._past.rounds + 1,
            site,
            {signal.name: signal.scale.position(scores[signal.name]) for signal in known},
        )

    def _verdict(self, site: str, notes: list[str]) -> Verdict:
        scores, limits, above = self._scores[site], self._limits(site), self._above(site)
        findings = [
            f"{name} {scores[name]:.3g} is {'above' if above else 'within'} its threshold of {limits[name]:.3g}"
            for name in above or limits
        ]
        return Verdict(
            flagged=bool(above),
            reason="; ".join((findings if site in self._sizes else ["the model came back untouched"]) + notes),
            scores=scores,
            thresholds=limits,
            suspected_class=self._evidence[site]["suspected_class"] if above else None,
            calibrated=self._past.calibrated,
        )
