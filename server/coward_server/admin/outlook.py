"""The answers that status leads with: is it learning, who needs attention, and what to do next."""

import shlex
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from coward.defence.registry import UNPROTECTED
from coward.io.wording import name_some
from coward_server.config.settings import Settings
from coward_server.storage.ledger import Ledger

if TYPE_CHECKING:
    from coward_server.admin.status import Status

LOOK_BACK = 5  # rounds
LEAST_GAIN, LEAST_FALL = 0.005, 0.01  # of accuracy, and of the loss as a share of itself


def learning(ledger: Ledger) -> str:
    now, then = ledger.head(), ledger.earlier(LOOK_BACK)
    if not now.number:
        return "no round has been run"
    if now.accuracy is not None:
        if then.accuracy is None or then.number == now.number:
            return f"too early to say: accuracy is {now.accuracy:.1%}"
        trend = _trend((now.accuracy - then.accuracy) / LEAST_GAIN)
        return f"{trend}: accuracy is {now.accuracy:.1%}, and was {then.accuracy:.1%} in round {then.number}"
    if "loss" in now.metrics and "loss" in then.metrics:
        what, after, before = "the loss on validation_data", now.metrics["loss"], then.metrics["loss"]
    else:
        latest, earlier = ledger.losses_of(now.parent or 0), ledger.losses_of(then.parent or 0)
        if not (latest and earlier):
            return "not known: set validation_data, or give the sites a held-out part"
        what, after, before = "the sites' median held-out loss", median(latest.values()), median(earlier.values())
    if then.number == now.number:
        return f"too early to say: {what} is {after:.3f}"
    trend = _trend((before - after) / (LEAST_FALL * abs(before) or 1))
    return f"{trend}: {what} is {after:.3f}, and was {before:.3f} in round {then.number}"


def _trend(gain: float) -> str:
    return "yes" if gain >= 1 else "no, it is getting worse" if gain <= -1 else "it has levelled off"


def attention(status: "Status") -> list[str]:
    found = []
    if status.retrying:
        diverged = "; training has diverged, so lower its rate" if "NaN" in status.retrying else ""
        found.append(f"round {status.round + 1} had to be tried again: {status.retrying}{diverged}")
    if status.advice:
        found.append(str(status.advice))
    if status.signals.get(UNPROTECTED):
        found.append("the model is unprotected against a site that poisons its data; see Protection")
    for standing in ("withdrawn", "withdrawing", "quarantined", "flagged"):
        if names := [site.name for site in status.sites if site.standing == standing]:
            found.append(f"{standing}: {name_some(names)}")
    absent = [site.name for site in status.sites if not (site.connected or site.revoked)]
    if absent and status.serving and not status.finished:
        found.append(f"absent: {name_some(absent)}")
    return found


def next_command(status: "Status", root: Path, settings: Settings) -> str:
    """Empty if there is nothing to do but wait."""
    folder = shlex.quote(str(root))
    if status.advice and status.advice.command:
        return status.advice.command
    if status.retrying and "NaN" in status.retrying:
        return f"coward set {folder} training.rate={settings.training.rate / 10:g}"
    if status.finished and status.healing:
        return f"coward set {folder} rounds={status.round + status.healing}"
    if status.finished:
        best = " --round best" if status.stopped_early else ""
        return f"coward export {folder} model.safetensors{best}"
    if sum(not site.revoked for site in status.sites) < settings.needed:
        return f"coward invite {folder} NAME --out NAME.invite"
    if not status.serving:
        return f"coward serve {folder}"
    if flagged := [site.name for site in status.sites if site.standing in ("withdrawn", "flagged")]:
        return f"coward verdicts {folder} {shlex.quote(f'--site={flagged[0]}')}"
    return ""
