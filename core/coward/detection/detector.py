"""A round's judging, from measurements to verdicts: sum, compare, decide, and learn from what was ordinary."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

import torch

from coward.defence import Doubt, Measured, Verdict
from coward.detection import contributions, reference
from coward.detection.contributions import Summed
from coward.detection.decision import Finding, Scored, decide
from coward.detection.parameters import FEW_SITES, Parameters
from coward.detection.reference import Entry
from coward.detection.scoring import compare
from coward.detection.signals import COLLISION, COLLUSION, CONTRIBUTION, RECORD, SIZE, collision, size
from coward.detection.state import History
from coward.states import StateView

SKETCH = "update"
WITHDRAWAL = "withdrawal"
CALIBRATION_ROUNDS = 5
ROUNDS_KEPT = 8  # of norms, and of each site's accepted rounds


@dataclass(frozen=True)
class Detector:
    parameters: Parameters
    dense: Collection[str] = ()
    """The layers that are not convolutions."""
    without: Collection[str] = ()
    """Signals that are not used, and `WITHDRAWAL` if sites are only left out."""
    device: torch.device | str = "cpu"

    def judge(
        self,
        evidence: Mapping[str, Measured],
        excluded: Collection[str],
        past: History,
        influences: StateView,
        notes: Sequence[str] = (),
    ) -> tuple[dict[str, Verdict], History]:
        usual = size.usual([item["scores"][SIZE] for site, item in evidence.items() if site not in excluded])
        sizes = {site: item["scores"][SIZE] / usual for site, item in evidence.items()}
        moved = {site: item for site, item in evidence.items() if item["norm"] > 0 and sizes[site] <= size.LIMIT}
        sketches = {site: item["sketches"][SKETCH] for site, item in moved.items()}
        named = {site for site, known in past.model.sites.items() if known.named}
        peers = [site for site in moved if site not in excluded and site not in named]

        norm = median_high([moved[site]["norm"] for site in peers] or [1.0])
        sums = {
            site: past.sums.get(site, Summed()).plus(sketch, min(1.0, moved[site]["norm"] / norm))
            for site, sketch in sketches.items()
        }
        # While the reference is short, the round's own updates fill it up.
        entries = [entry for entry in past.reference if entry.site not in excluded]
        entries += [Entry(site, sketches[site]) for site in peers][: reference.MOST_UPDATES - len(entries)]
        # In a larger federation the sums are too short to show collusion.
        small = len(past.sums | sums) <= contributions.MOST_SITES
        compared = compare(sketches, sums, peers, entries, self.dense, influences, self.device, in_groups=small)
        scored = {}
        for site, item in moved.items():
            found = {COLLISION: collision.log_score(item["scores"].get(COLLISION, 0))} | compared[site].log_scores
            scored[site] = Scored({name: found[name] for name in found if name not in self.without}, sums[site].count)
        findings, model = decide(self.parameters, past.model, scored, excluded, records=RECORD not in self.without)

        calibrated = past.rounds >= CALIBRATION_ROUNDS
        notes = [*["still calibrating"] * (not calibrated), *notes]
        notes += [f"thresholds are unreliable with fewer than {FEW_SITES} sites"] * (len(peers) < FEW_SITES)
        verdicts = {
            site: self._verdict(findings[site], compared[site].classes) if site in moved else _unmoved(sizes[site])
            for site in evidence
        }
        verdicts = {
            site: replace(verdict, reason="; ".join([verdict.reason, *notes]), calibrated=calibrated)
            for site, verdict in verdicts.items()
        }
        return verdicts, _learn(replace(past, model=model, sums=past.sums | sums), moved, findings, excluded)

    def _verdict(self, finding: Finding, classes: Mapping[str, int | None]) -> Verdict:
        z_scores, margins, above = finding.z_scores, finding.margins, finding.above
        place = "above" if above else "within"
        parts = [
            f"{signal} {z_scores[signal]:z.1f} is {place} its threshold of {margins[signal]:.1f}"
            for signal in above or z_scores
        ]
        if finding.named and not above:
            parts = ["it was named earlier, and has yet to show that it is ordinary"]
        parts += ["accepted, as most sites would otherwise be left out"] * finding.spared
        return Verdict(
            flagged=finding.flagged,
            withdrawn=finding.named and WITHDRAWAL not in self.without,
            reason="; ".join(parts) or "there is no other update to compare it with",
            scores=z_scores,
            thresholds=margins,
            suspected_class=classes.get(COLLUSION if COLLUSION in above else CONTRIBUTION) if finding.flagged else None,
        )


def _unmoved(change: float) -> Verdict:
    """For an update with nothing to compare: too large to be training, or one that left the parameters alone."""
    if change > size.LIMIT:
        reason = f"size {change:.3g} is above its threshold of {size.LIMIT:g}"
    else:
        reason = "only the running statistics changed" if change else "the model came back untouched"
    return Verdict(flagged=change > size.LIMIT, reason=reason, scores={SIZE: change}, thresholds={SIZE: size.LIMIT})


def _learn(
    past: History, moved: Mapping[str, Measured], findings: Mapping[str, Finding], excluded: Collection[str]
) -> History:
    rounds = past.rounds + 1
    passed = [site for site in moved if site not in excluded and not findings[site].flagged]
    named = [site for site, finding in findings.items() if finding.named]
    ordinary = [Entry(site, moved[site]["sketches"][SKETCH]) for site in passed if findings[site].ordinary]
    entries = [entry for entry in past.reference if entry.site not in named] + ordinary
    # Those absent longest lose their sums first, and then those whose sums are shortest.
    present = sorted(moved, key=lambda site: (past.sums[site].count, site))
    kept = [*(site for site in past.sums if site not in moved), *present][-contributions.MOST_SITES :]
    accepted = {site: [*past.accepted.get(site, []), *[rounds] * (site in passed)][-ROUNDS_KEPT:] for site in kept}
    return replace(
        past,
        rounds=rounds,
        norms=(past.norms + ([median_high(moved[site]["norm"] for site in passed)] if passed else []))[-ROUNDS_KEPT:],
        reference=entries[-reference.MOST_UPDATES :],
        sums={site: past.sums[site].stored() for site in kept},
        accepted={site: numbers for site, numbers in accepted.items() if site not in named},
        doubts=[Doubt(rounds - number, site) for site in named for number in past.accepted.get(site, [])],
    )
