"""Columns in which a site differs from the others: it lacks them, or has another coding or unit."""

from collections.abc import Iterator, Sequence
from statistics import median

from coward.columns import Column
from coward.summary import ColumnSummary
from coward_server.survey.finding import Summaries, peers_of
from coward_server.survey.summaries import value_name

LACKS, HAS = 0.8, 0.5  # the missing share from which a site lacks a column, and up to which it has it
UNKNOWN_SHARE, STRANGE_SHARE = 0.1, 0.2
STRANGE_SPREADS = 3.0
"""From a site's centre, beyond which it hardly has a value."""
APART, OTHER_SCALE = 1.5, 10.0
"""Two columns differ if their centres lie this many summed spreads apart, or if both figures differ by this factor."""


def column_findings(summaries: Summaries, columns: Sequence[Column]) -> Iterator[tuple[str, int, str]]:
    """The site, the column's place, and a sentence."""
    peers = peers_of(summaries)
    for place, column in enumerate(columns):
        found = {site: summary.columns[place] for site, summary in summaries.items() if summary.columns}
        having = [site for site, item in found.items() if item.missing <= HAS]
        lacking = [site for site, item in found.items() if item.missing >= LACKS]
        if len(having) == 1 < len(lacking):
            yield having[0], place, f"Most other sites lack {column.name}, which {having[0]} has."
        elif having:
            for site in lacking:
                yield site, place, f"{site} lacks {column.name} in {found[site].missing:.0%} of its rows."
        for site in having:
            others = [found[peer] for peer in peers[site] if peer in found and found[peer].missing < 1]
            if text := _coding(site, column, found[site], others) or _unit(site, column, found[site], others):
                yield site, place, text


def _coding(site: str, column: Column, own: ColumnSummary, others: Sequence[ColumnSummary]) -> str:
    if column.categories and (unknown := dict(own.common).get(len(column.categories), 0)) >= UNKNOWN_SHARE:
        return f"At {site}, {unknown:.0%} of {column.name} are categories that the sample lacks, or spells otherwise."
    strange = {value: share for value, share in own.common if others and _is_strange(value, others)}
    if sum(strange.values()) < STRANGE_SHARE:
        return ""
    values = " or ".join(value_name(column, value) for value in list(strange)[:3])
    is_filler = len(strange) == 1 and not all(other.coded for other in others)
    cause = "It may stand for a missing value" if is_filler else "That may be another coding, or a real difference"
    share = min(1, sum(strange.values()))
    return f"At {site}, {column.name} is {values} in {share:.0%} of cases, which the other sites hardly have. {cause}."


def _is_strange(value: float, others: Sequence[ColumnSummary]) -> bool:
    if all(other.coded for other in others):
        return all(value not in dict(other.common) for other in others) and any(other.common for other in others)
    far = [
        abs(value - other.centre) > STRANGE_SPREADS * other.spread
        for other in others
        if other.spread and other.centre is not None
    ]
    return 2 * sum(far) >= len(far) > 0


def _unit(site: str, column: Column, own: ColumnSummary, others: Sequence[ColumnSummary]) -> str:
    figures = [(other.centre, other.spread) for other in others if other.centre is not None and other.spread]
    if own.centre is None or not own.spread or not figures or own.coded:
        return ""
    centre, spread = own.centre, own.spread

    def differs(their_centre: float, their_spread: float) -> bool:
        ratios = (abs(centre / (their_centre or centre or 1)), spread / their_spread)
        is_rescaled = min(ratios) > OTHER_SCALE or max(ratios) < 1 / OTHER_SCALE
        return is_rescaled or abs(centre - their_centre) > APART * (spread + their_spread)

    if 2 * sum(differs(*item) for item in figures) <= len(figures):
        return ""
    usual = median(item[0] for item in figures)
    return (
        f"At {site}, {column.name} is about {centre:,.10g}, and at the other sites about {usual:,.6g}. "
        "That may be another unit or scale, or a real difference."
    )
