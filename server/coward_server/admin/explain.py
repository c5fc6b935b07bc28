"""`coward explain`: what sets a site apart. It says what was seen, and never who is guilty."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from coward.columns import cells_of
from coward.defence.registry import UNPROTECTED
from coward.defences.coward.config import COLLISION, COMBINED, DIRECTION, SIZE
from coward.io.wording import counted
from coward.leaning import over_rounds
from coward.tasks.spec import TaskSpec
from coward_server.admin.assurance import command
from coward_server.admin.status import SiteStatus, Status
from coward_server.storage.folder import Folder
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import VerdictRecord

Item = TypeVar("Item")

SKEWED = 1.5  # times the other sites' mean share of a class
_SEEN_BY = {
    COLLISION: "Its updates wear the watermark away faster than the others', as learning a new rule does.",
    DIRECTION: "Its updates move the model along one line that the others' do not take.",
    SIZE: "Its changes to the model were far larger than training makes.",
}
_NOT_SCORED = {"refused": "malformed", "missing": "late or not sent", "empty": "trained on no examples"}


@dataclass(frozen=True, kw_only=True)
class Explanation:
    site: str
    standing: str
    seen: list[str]
    """These and the `causes` hold no score and name no other site, so the site itself may read them."""
    inspection: list[str]
    """For the operator alone, as it could help an attacker."""
    suspected_class: str | None
    columns: list[str]
    causes: list[str]
    commands: dict[str, str]
    """By when to run each."""


def explain(folder: Folder, status: Status, name: str) -> Explanation:
    spec, ledger, site = folder.task_spec(), folder.ledger, status.site(name)
    verdicts = [item for item in ledger.verdicts(client=site.name) if not item.undone]
    flagged, cells = [item for item in verdicts if item.flagged], cells_of(spec.columns)
    leaning = over_rounds((item.leaning for item in verdicts if item.leaning), [cell.column for cell in cells])
    label = leaning.label if leaning else _commonest([item.suspected_class for item in flagged])
    values = [cells[place] for place in leaning.cells] if leaning else []
    seen, inspection = list(_record(ledger, site, verdicts, flagged)), list(_signals(status, flagged))
    if label is not None:
        tied = f", above all for rows in which {' and '.join(cell.describe(spec.columns) for cell in values)}"
        teaches = f"teach the class {class_name(spec.classes, label)}{tied * bool(values)}."
        if flagged:
            seen.append(f"More than the other sites' updates, its own {teaches}")
        else:
            inspection.append(f"Every site differs in something. This one's updates, too faintly for a flag, {teaches}")
    if site.name in status.backwards:
        seen.append("The model does worse than guessing on its held-out data, as it would if its labels were reversed.")
    causes = [finding.text for finding in status.findings if finding.site == site.name]
    causes += _causes(ledger, spec, site.name, label) if flagged else []
    return Explanation(
        site=site.name,
        standing=site.standing,
        seen=seen,
        inspection=inspection,
        suspected_class=None if label is None else class_name(spec.classes, label),
        columns=[spec.columns[cell.column].name for cell in values],
        causes=causes,
        commands=dict(_commands(folder, status, site, bool(flagged))),
    )


def class_name(classes: Sequence[str], number: int) -> str:
    """A task of the user's own may have more outputs than it names."""
    return classes[number] if number < len(classes) else str(number)


def _record(
    ledger: Ledger, site: SiteStatus, verdicts: Sequence[VerdictRecord], flagged: Sequence[VerdictRecord]
) -> Iterator[str]:
    scored = counted(sum(item.flagged is not None for item in verdicts), "update")
    if not flagged:
        yield f"Of its {scored}, none was flagged." if verdicts else "It has sent no update yet."
    else:
        first, last = flagged[0].round, flagged[-1].round
        when = f"in round {first}" + f" and most recently in round {last}" * (last != first)
        yield f"Of its {scored}, {len(flagged)} looked unlike the other sites', first {when}."
    for number, name, count in ledger.withdrawals():
        if name == site.name:
            yield f"In round {number}, what it had added was taken out of the model: {counted(count, 'update')}."
    for outcome, why in _NOT_SCORED.items():
        if count := site.outcomes[outcome]:
            yield f"In {counted(count, 'round')} its update was {why}."
    if site.quarantined:
        yield "The operator has put it in quarantine, so its updates are not used."
    elif site.trusted:
        yield "The operator trusts it, so its updates are used even if they are flagged."
    elif site.withdrawn or site.flagged:
        yield "It takes part again by itself, once its updates look like the others'."
    yield f"The model holds {site.in_model} of its updates."


def _signals(status: Status, flagged: Sequence[VerdictRecord]) -> Iterator[str]:
    scores = [{name: score for name, score in item.scores.items() if name != COMBINED} for item in flagged]
    if text := _SEEN_BY.get(_commonest([max(item, key=item.__getitem__) for item in scores if item]) or ""):
        yield text
    if why := status.signals.get(UNPROTECTED):
        yield f"A poisoned update would not be flagged here, as {why}."


def _causes(ledger: Ledger, spec: TaskSpec, site: str, label: int | None) -> Iterator[str]:
    shares = ledger.class_shares()
    if (own := shares.pop(site, None)) and shares and label is not None and label < len(own):
        usual = sum(item[label] for item in shares.values()) / len(shares)
        more = f"It has far more of that class: {own[label]:.0%} of its examples, where the others have {usual:.0%}."
        yield from [more] * (own[label] > SKEWED * usual)
    if spec.columns:
        yield "It may see another kind of case, use another unit or coding, or write a filler for a missing value."
    elif "tokenizer" in spec.details:
        yield "Its texts may have a topic, a template or a phrase that goes with one class only there."
    else:
        yield "It may have another scanner or camera, or a mark, text or border that goes with one class only there."
    yield "It may label by another rule, or train by another recipe."


def _commands(folder: Folder, status: Status, site: SiteStatus, was_flagged: bool) -> Iterator[tuple[str, str]]:
    root, name = folder.root, site.name
    if site.revoked:
        return
    if was_flagged:
        yield "To ask the site, send it its own page", command("report", root, None, f"--site={name}")
    if site.name in status.backwards and not status.findings:
        yield "Once the sites have joined with --share-statistics", command("survey", root, None)
    if site.quarantined:
        yield "To end its quarantine", command("release", root, name)
    if (site.flagged or site.withdrawn) and not site.trusted:
        yield "If its data are only unusual", command("trust", root, name, "--reason", "WHY")
    if site.in_model and (was_flagged or site.name in status.mislabelled):
        yield "If its data are wrong", command("withdraw", root, name, "--reason", "WHY")


def _commonest(items: Sequence[Item | None]) -> Item | None:
    return next((item for item, _ in Counter(items).most_common() if item is not None), None)
