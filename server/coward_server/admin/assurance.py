"""What can be said for a model: which protection was at work, and whether it holds updates that are now in doubt.

Status, report and export all say this in the same words. None of them ever calls a model clean.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from coward.defence.registry import UNPROTECTED
from coward.io.wording import name_some
from coward_server.rounds.best import find_best
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import RoundRecord

FLAGS_TO_DOUBT = 2  # in a row; honest sites get one now and then
MOST_STARTS = 32
NO_WAY_BACK = "No checkpoint from before them is left, so only a backup or a new federation is without them"


@dataclass(frozen=True)
class Advice:
    sites: list[str]
    """Doubted, with updates in the model."""
    roll_back_to: int | None
    """The last round before the first of those that is still kept."""
    command: str
    """It takes them out."""

    def __str__(self) -> str:
        held = f"the model holds updates of {', '.join(self.sites)}, now in doubt"
        return f"{held}; to take them out: {self.command}" if self.command else f"{held}. {NO_WAY_BACK}"


def command(verb: str, root: Path, site: str | None, *options: str) -> str:
    """To be pasted into a shell. A name may begin as an option does."""
    words = [*options, "--", site] if site and site.startswith("-") else [*filter(None, [site]), *options]
    return shlex.join(["coward", verb, str(root), *words])


def advise(folder: Folder, number: int | None = None) -> Advice | None:
    """On round `number`'s model, or the current one."""
    ledger = folder.ledger
    with ledger.transaction(write=False):
        sites, summed = ledger.sites(), ledger.withdrawable()
        held = {
            name: holding
            for name, holding in sorted(ledger.holdings(number).items())
            if holding.in_model and not sites[name].trusted
            if holding.doubted
            or holding.withdrawn
            or sites[name].quarantined
            or ledger.recent_flags(name, FLAGS_TO_DOUBT) == FLAGS_TO_DOUBT
        }
        if not held:
            return None
        before = kept_before(folder, min(holding.first_round or 0 for holding in held.values()))
        current = number in (None, ledger.head().number)

    if current and all(summed.get(name) == holding.in_model for name, holding in held.items()):
        steps = [command("withdraw", folder.root, name) for name in held]
    elif before is None:
        steps = []
    else:
        steps = [command("quarantine", folder.root, name) for name in held if not sites[name].quarantined]
        steps.append(command("rollback", folder.root, None, "--round", str(before)))
    return Advice(list(held), before, " && ".join(steps))


def kept_before(folder: Folder, number: int) -> int | None:
    """The latest round that led to round `number` and still has its checkpoint."""
    ledger, checkpoints = folder.ledger, Checkpoints(folder)
    parent = ledger.round(number).parent or 0
    if checkpoints.model_file(parent).exists():
        return parent
    return next(
        (kept for kept in reversed(checkpoints.kept()) if kept < parent and not ledger.round(kept).undone), None
    )


def needed_rounds(folder: Folder) -> set[int]:
    """Those that pruning leaves: the first, the current and the best, and the one before each site's first update."""
    ledger = folder.ledger
    with ledger.transaction(write=False):
        starts = sorted({holding.first_round or 0 for holding in ledger.holdings().values() if holding.in_model})
        before = {ledger.round(number).parent or 0 for number in starts[:MOST_STARTS]}
        return {0, ledger.head().number, find_best(folder).round or 0, *before}


def describe_protection(record: RoundRecord, ledger: Ledger, *, observe_only: bool = False) -> str:
    """In the round that made this model."""
    if record.defence is None:
        return "no round has been run"
    if record.defence_state == "off":
        return "none: no update was inspected"
    working = [signal for signal, fault in record.protection.items() if not fault]
    if why := record.protection.get(UNPROTECTED):
        parts = [f"the model is unprotected against a site that poisons its data, as {why}"]
        parts += [f"only {', '.join(working)} at work"]
    else:
        parts = [f"{', '.join(working) or 'no signal'} at work" if record.protection else f"that of {record.defence}"]
        parts += [f"not {signal}, as {fault}" for signal, fault in record.protection.items() if fault]
    if trusted := ledger.trusted():
        parts += [f"not enforced for {name_some(trusted)}, which the operator trusts"]
    if (private := len(ledger.privacy())) > 1:
        parts += [f"{private} sites claim privacy, and among so much noise a poisoner is likely to go unseen"]
    return "; ".join(parts + ["nothing is enforced"] * observe_only)
