"""The answers that status leads with: who needs attention, and what to do next."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from coward.defence.registry import UNPROTECTED
from coward.io.wording import name_some
from coward_server.admin.assurance import command
from coward_server.admin.learning import MISSES
from coward_server.config.settings import Settings
from coward_server.survey.finding import LABELS

if TYPE_CHECKING:
    from coward_server.admin.status import Status


def attention(status: "Status") -> list[str]:
    found = []
    if status.retrying:
        diverged = "; training has diverged, so lower its rate" if "NaN" in status.retrying else ""
        found.append(f"round {status.round + 1} had to be tried again: {status.retrying}{diverged}")
    if status.advice:
        found.append(str(status.advice))
    if status.signals.get(UNPROTECTED):
        found.append("the model is unprotected against a site that poisons its data; see Protection")
    if status.backwards:
        found.append(
            f"the model does worse than guessing at {name_some(status.backwards)}, as if the labels were reversed"
        )
    if reversed_ := {finding.site for finding in status.findings if finding.kind == LABELS}:
        found.append(f"labels that run the other way: {name_some(reversed_)}")
    for standing in ("withdrawn", "withdrawing", "quarantined", "flagged"):
        if names := [site.name for site in status.sites if site.standing == standing]:
            found.append(f"{standing}: {name_some(names)}; `coward explain` says why")
    if spent := [site.name for site in status.sites if site.privacy and site.outcomes["empty"]]:
        found.append(f"sat rounds out with no privacy budget left: {name_some(spent)}")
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
    if any(finding.kind == LABELS for finding in status.findings):
        return f"coward survey {folder}"
    left_out = [
        site.name for site in status.sites if site.standing in ("withdrawn", "flagged") and not site.quarantined
    ]
    is_pressing = status.failure or (status.serving and not status.finished)
    if puzzling := [*status.backwards, *(left_out if is_pressing else ())]:
        return command("explain", root, puzzling[0])
    if status.finished and status.failure:
        would_help = status.failure.startswith(MISSES) and settings.training.class_weights is None
        weights = " training.class_weights=balanced" * would_help
        return f"coward set {folder} rounds={2 * status.round}{weights}"
    if status.finished:
        best = " --round best" if status.stopped_early else ""
        return f"coward export {folder} model.safetensors{best}"
    if sum(not site.revoked for site in status.sites) < settings.needed:
        return f"coward invite {folder} NAME --out NAME.invite"
    if not status.serving:
        return f"coward serve {folder}"
    return ""
