"""Labels that run the other way: at a site, the columns bear on a class as they bear on another one elsewhere."""

import math
from collections.abc import Collection, Iterator, Sequence

from coward.columns import Column
from coward.summary import Summary
from coward_server.survey.finding import COLUMN, LABELS, Finding, Summaries, peers_of

NOISE = 1.0  # standard errors, which come off each bearing
CLEAR = 2.0
"""Standard errors beyond that, at which one column's bearing is trusted by itself."""
ALIKE = 0.3  # a cosine
FEWEST_COLUMNS = 2

Profile = dict[tuple[int, int | None], float]
"""A class's bearings in standard errors, by column and category."""


def label_findings(
    summaries: Summaries, columns: Sequence[Column], classes: Sequence[str], recoded: Collection[tuple[str, int]]
) -> Iterator[Finding]:
    """A column that is `recoded` at a site says nothing of its labels."""
    profiles = {site: _profiles(summary, {p for s, p in recoded if s == site}) for site, summary in summaries.items()}
    for site, peers in peers_of(summaries).items():
        own, others = profiles[site], [profiles[peer] for peer in peers if profiles[peer]]
        votes = {label: [_vote(label, own[label], other) for other in others] for label in own}
        if swapped := [label for label, cast in votes.items() if sum(cast) < 0]:
            first = classes[min(swapped)]
            is_tie = all(cast.count(-1) < 2 for cast in votes.values())
            text = f"The labels of {site} run the other way: its rows of {first} look like another class's elsewhere."
            advice = "With so few sites it cannot be told whose are wrong." if is_tie else "Check how it codes them."
            yield Finding(site, LABELS, f"{text} {advice}")
        else:
            for place in _reversed(own, others):
                text = f"At {site}, {columns[place].name} bears on the label in the opposite way to the other sites."
                yield Finding(site, COLUMN, f"{text} Its codes may be reversed.")


def _profiles(summary: Summary, passed_over: Collection[int]) -> dict[int, Profile]:
    found: dict[int, Profile] = {}
    for place, column in enumerate(summary.columns):
        rows = summary.examples * (1 - column.missing)
        for label, category, bearing in () if place in passed_over else column.bearings:
            size = max(0.0, abs(bearing) * math.sqrt(rows) - NOISE)
            found.setdefault(label, {})[place, category] = math.copysign(size, bearing)
    return found


def _vote(label: int, own: Profile, theirs: dict[int, Profile]) -> int:
    """1 if the other site agrees on this class, -1 if another of its classes fits far better, and else 0."""
    if label not in theirs:
        return 0
    fits = {other: _cosine(own, profile) for other, profile in theirs.items()}
    if fits[label] > ALIKE:
        return 1
    return -1 if max(fits.values()) > ALIKE and max(fits.values()) - fits[label] > 2 * ALIKE else 0


def _cosine(own: Profile, theirs: Profile) -> float:
    pairs = {key: (own[key], theirs[key]) for key in own.keys() & theirs.keys()}
    clear = {place for (place, _), pair in pairs.items() if min(map(abs, pair)) > NOISE}
    if len(clear) < FEWEST_COLUMNS:
        return 0.0
    first, second = zip(*pairs.values(), strict=True)
    return sum(a * b for a, b in pairs.values()) / (math.hypot(*first) * math.hypot(*second))


def _reversed(own: dict[int, Profile], others: Sequence[dict[int, Profile]]) -> list[int]:
    """The columns whose clear bearing at least two other sites contradict, and none confirms."""
    places = set()
    for label, profile in own.items():
        for key, size in profile.items():
            theirs = [other.get(label, {}).get(key, 0) * math.copysign(1, size) for other in others]
            if abs(size) > CLEAR and sum(item < -CLEAR for item in theirs) > 1 and max(theirs) <= 0:
                places.add(key[0])
    return sorted(places)
