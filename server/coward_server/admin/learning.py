"""Whether the model is learning, and where it fails."""

from collections.abc import Mapping
from statistics import median

from coward.io.wording import name_some
from coward_server.rounds.evaluations import Final, Reported, by_class
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import RoundRecord

LOOK_BACK = 5  # rounds
LEAST_GAIN, LEAST_FALL = 0.01, 0.05
"""A smaller change is chance: of balanced accuracy, and of the loss as a share of itself."""
MISSED = 0.2
"""A class is missed if its recall is below this."""
MISSES = "it misses"
REVERSED_AUC = 0.35

Figures = Mapping[str, Final | Reported]
"""By site."""


def learning(ledger: Ledger) -> str:
    now, then = ledger.head(), ledger.earlier(LOOK_BACK)
    if not now.number:
        return "no round has been run"
    since = ledger.measured_since()
    if now.number >= since and (own := _own_figure(now)):
        what, after = own
        name, before = (then.number >= since and _own_figure(then)) or ("", None)
        before = before if name == what else None
    else:
        latest, earlier = ledger.losses_of(now.parent or 0), ledger.losses_of(then.parent or 0)
        if not latest:
            return "not known: set validation_data, or give the sites a held-out part"
        both = latest.keys() & earlier.keys()
        what, after = (
            "the median held-out loss of the sites that were accepted",
            median(latest[site] for site in both or latest),
        )
        before = median(earlier[site] for site in both) if both else None
    shown = "{:.1%}".format if "accuracy" in what else "{:.3f}".format
    if before is None or then.number == now.number:
        return f"too early to say: {what} is {shown(after)}"
    gain = (after - before) / LEAST_GAIN if "accuracy" in what else (before - after) / (LEAST_FALL * abs(before) or 1)
    trend = "yes" if gain >= 1 else "no, it is getting worse" if gain <= -1 else "it has levelled off"
    return f"{trend}: {what} is {shown(after)}, and was {shown(before)} in round {then.number}"


def _own_figure(record: RoundRecord) -> tuple[str, float] | None:
    figures = {"balanced accuracy": record.metrics.get("balanced_accuracy"), "accuracy": record.accuracy}
    found = (figures | {"the loss": record.metrics.get("loss")}).items()
    return next(((f"{name} on validation_data", value) for name, value in found if value is not None), None)


def failure(ledger: Ledger, sites: Figures) -> str | None:
    """A class that the model misses, on the server's data or at half of the sites. No one site's word decides."""
    head, classes = ledger.head(), ledger.task_spec().classes
    own = by_class(classes, head.recall if head.number >= ledger.measured_since() else [])
    if missed := [name for name, recall in own.items() if recall < MISSED]:
        where = f"{_span([own[name] for name in missed])} on validation_data"
        return f"{MISSES} {_classes(missed)}, with a recall of {where}"
    recalls = {name: [item.recall[name] for item in sites.values() if name in item.recall] for name in classes}
    low = {name: [value for value in values if value < MISSED] for name, values in recalls.items()}
    if missed := [name for name in classes if _is_widespread(len(low[name]), len(recalls[name]), sites)]:
        worst = max(missed, key=lambda name: len(low[name]))
        where = f"{_span(low[worst])} at {len(low[worst])} of {len(recalls[worst])} sites"
        return f"{MISSES} {_classes(missed)}; the recall of {worst} is {where}"
    if _is_widespread(count := len(_backwards(sites)), len(sites), sites):
        return f"it does worse than guessing at {count} of {len(sites)} sites"
    return None


def worse_than_guessing(sites: Figures) -> list[str]:
    """The sites whose labels may be reversed. Unless the model works at more sites than that, the fault is its own."""
    working = sum(item.metrics.get("auc", 0) > 1 - REVERSED_AUC for item in sites.values())
    return found if len(found := _backwards(sites)) < working else []


def _is_widespread(count: int, among: int, sites: Figures) -> bool:
    """At half of those that could show it, and at two at least unless only one site reports."""
    return count >= max(min(2, len(sites)), among / 2, 1)


def _backwards(sites: Figures) -> list[str]:
    return [
        site
        for site, item in sites.items()
        if item.metrics.get("auc", 1) < REVERSED_AUC and item.metrics.get("accuracy", 1) < 0.5
    ]


def _classes(names: list[str]) -> str:
    return f"the class{'es' * (len(names) > 1)} {name_some(names)}"


def _span(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
