"""Where each site stands. Every verdict passes here, and nothing here knows a signal."""

from collections.abc import Collection, Mapping
from enum import StrEnum

from coward.defences.coward.config import MAJORITY, PROBATION, Config


class Standing(StrEnum):
    TAKING_PART = "taking part"
    FLAGGED = "flagged"
    """Its updates are left out."""
    WITHDRAWN = "withdrawn"
    """Its earlier updates have been taken out too."""
    TRUSTED = "trusted"
    """The operator has said so."""

    @property
    def is_out(self) -> bool:
        return self in (Standing.FLAGGED, Standing.WITHDRAWN)


def bar(standing: Standing, config: Config) -> float:
    """The evidence above which the site's next update is flagged."""
    lowered = {Standing.FLAGGED: (1 + config.probation) / 2, Standing.WITHDRAWN: config.probation}
    return lowered.get(standing, 1.0) if config.uses(PROBATION) else 1.0


def decide(
    before: Mapping[str, Standing],
    evidence: Mapping[str, float],
    excluded: Collection[str],
    roster: int,
    config: Config,
) -> dict[str, Standing]:
    """The new standing of each site in `before`. One with no `evidence` keeps its own.

    Most sites are honest, so under half of the `roster` are out at once, or one of two.
    The `excluded` take nobody's place.
    """
    after = {site: _next(standing, evidence.get(site), config) for site, standing in before.items()}
    most = max(roster > 1, (roster - 1) // 2)
    out = [site for site, standing in after.items() if standing.is_out and site not in excluded]
    out.sort(key=lambda site: (site not in evidence, evidence.get(site, 0) / bar(before[site], config)), reverse=True)
    return after | dict.fromkeys(out[most:] if config.uses(MAJORITY) else (), Standing.TAKING_PART)


def _next(standing: Standing, evidence: float | None, config: Config) -> Standing:
    if evidence is None or standing is Standing.TRUSTED:
        return standing
    if evidence <= bar(standing, config):
        return Standing.TAKING_PART
    if not standing.is_out:
        return Standing.FLAGGED
    return Standing.WITHDRAWN if evidence > 1 else standing
