"""The report's first screen: which model this is, how it does, what protected it, and what was not checked."""

from dataclasses import dataclass

from coward.defence.registry import UNPROTECTED
from coward.io.tables import Table
from coward.io.wording import counted, describe_figures, name_some
from coward_server.admin.status import SiteStatus, Status
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import Event

SITES_SHOWN, WITHDRAWALS_SHOWN = 8, 5


@dataclass(frozen=True)
class Conclusion:
    verdict: str
    is_alarming: bool
    model: str
    digest: str
    exports: list[str]
    """Files made from this round."""
    figures: str
    sites: Table
    withdrawals: list[str]
    unchecked: list[str]


def conclude(ledger: Ledger, status: Status, events: list[Event]) -> Conclusion:
    head = ledger.round(status.model_round)
    made = [event.detail for event in events if event.action == "export"]
    withdrawn = {site for _, site, _ in ledger.withdrawals()}
    taken = [_withdrawal(events, *item) for item in ledger.withdrawals()[-WITHDRAWALS_SHOWN:]]
    taken += [
        f"{site}, in a round that was undone. This model holds its earlier updates again."
        for site in dict.fromkeys(event.site for event in events if event.action == "withdrawn")
        if status.advice and site in status.advice.sites and site not in withdrawn
    ]
    # Those in trouble first, and then those at which the model does worst.
    sites = sorted(status.sites, key=lambda site: (site.standing == "taking part", -(site.held_out_loss or 0)))
    more = f", the first {SITES_SHOWN} of {len(sites)}" * (len(sites) > SITES_SHOWN)
    verdict, is_alarming = _verdict(status, withdrawn, ledger.unprotected_rounds())
    return Conclusion(
        verdict,
        is_alarming,
        f"Round {head.number} of {status.task}, tuned {status.tune}; committed {head.committed_at} "
        f"by Coward {head.version or '0.1.0'}.",
        head.model_sha256 + (f", on the base {head.base_sha256}" if head.base_sha256 else ""),
        list(dict.fromkeys(text for text in made if text.replace(";", ",").split(",")[0] == f"round {head.number}"))[
            -3:
        ],
        describe_figures(status.metrics or {"accuracy": status.accuracy}),
        Table(
            f"The latest round at each site, on its held-out data and with its own class mix{more}",
            ["site", "standing", "updates in the model", "held-out loss", "accuracy", "lowest recall", "measured on"],
            [_site(site) for site in sites[:SITES_SHOWN]],
        ),
        taken,
        _unchecked(status),
    )


def _verdict(status: Status, withdrawn: set[str], unprotected: int) -> tuple[str, bool]:
    flags = sum(site.outcomes["flagged"] for site in status.sites)
    if not status.model_round:
        return "This is the first model: no site's training is in it.", False
    if status.advice:
        return f"Do not use this model: it holds updates of {name_some(status.advice.sites)}, now in doubt.", True
    if status.healing:
        return f"This model is not ready: it needs {status.healing} more rounds to heal from a withdrawal.", True
    if status.failure:
        return f"This model is not fit for use: {status.failure}.", True
    if suspect := status.mislabelled:
        return (
            f"Check the labels of {name_some(suspect)} before you use this model: they seem to run the other way.",
            True,
        )
    if why := status.signals.get(UNPROTECTED):
        return f"This model is unprotected against a site that poisons its data, as {why}.", True
    if unprotected:
        trusted = [site.name for site in status.sites if site.trusted]
        cause = f" The operator trusts {name_some(trusted)}." if trusted else ""
        went_in = "updates went in that were flagged or were not inspected"
        return f"In {unprotected} of this model's rounds, {went_in}.{cause}", True
    if withdrawn:
        return (
            f"Updates of {name_some(withdrawn)} were taken out, and the others have trained the model on since.",
            False,
        )
    left_out = f" {flags} flagged {'update was' if flags == 1 else 'updates were'} left out." * bool(flags)
    return f"Every update in this model passed inspection, and no site was withdrawn.{left_out}", False


def _withdrawal(events: list[Event], number: int, site: str, count: int) -> str:
    asked = [event for event in events if (event.action, event.site) == ("withdraw", site) and event.round <= number]
    done = (event.detail for event in events if (event.action, event.site, event.round) == ("withdrawn", site, number))
    if asked and next(done, "").endswith("operator"):
        why = f"The operator asked for it: {asked[-1].detail}"
    else:
        why = "Its updates looked unlike the others', which unusual data can cause too. See below"
    return f"{site}, {counted(count, 'update')}, in round {number}. {why}."


def _site(site: SiteStatus) -> list[str]:
    if (own := site.reported) is None:
        return [site.name, site.standing, str(site.in_model), "-", "-", "-", "nothing reported"]
    lowest = min(own.recall, key=own.recall.__getitem__, default=None)
    return [
        *(site.name, site.standing, str(site.in_model)),
        "-" if own.loss is None else f"{own.loss:.3f}",
        f"{own.metrics['accuracy']:.1%}" if "accuracy" in own.metrics else "-",
        "-" if lowest is None else f"{own.recall[lowest]:.0%} ({lowest})",
        f"the model sent in round {own.round}",
    ]


def _unchecked(status: Status) -> list[str]:
    found = ["Whether the model is free of backdoors: no inspection can show that, and some attacks get through."]
    found.append("The sites' data, their own figures, the first weights and the server. All are taken on trust.")
    if not status.metrics and status.accuracy is None:
        found.append("Accuracy on data of the server's own: it has no validation_data.")
    return found
