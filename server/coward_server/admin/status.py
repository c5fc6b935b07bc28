"""Where a federation stands, read from its folder. The server need not be running."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from coward.io.tables import Table
from coward_proto import ALONE, MODELS, OWN, SHARED
from coward_server.admin.assurance import Advice, advise, describe_protection
from coward_server.admin.learning import LOOK_BACK, Figures, failure, learning, worse_than_guessing
from coward_server.admin.outlook import attention, next_command
from coward_server.config.in_force import running_settings
from coward_server.rounds.best import find_best, last_round
from coward_server.rounds.evaluations import Final, Reported, finals, summarise
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OUTCOMES, Holding, Privacy
from coward_server.survey import read_survey
from coward_server.survey.finding import LABELS, Finding

_MEANINGS = {
    ALONE: "Alone is what the site trained by itself.",
    SHARED: "Shared is the final model, as it is exported.",
    OWN: "Own is that, adapted to the site.",
}


@dataclass(frozen=True, kw_only=True)
class SiteStatus:
    name: str
    revoked: bool
    quarantined: bool
    trusted: bool
    """Its verdicts are recorded, and not acted on."""
    connected: bool
    flagged: bool
    """On its latest scored update."""
    withdrawn: bool
    withdrawing: bool
    """The operator has asked for it, and no round has done it yet."""
    in_model: int
    """The count of its updates that the current model holds."""
    withdrawable: int
    """How many of those can be taken out."""
    outcomes: dict[str, int]
    """Over the rounds that led to the current model, with any refusals in the round in progress."""
    held_out_loss: float | None
    reported: Reported | None
    final: dict[str, Final]
    """Once the rounds are over: the figures of `shared`, and under `compare` those of `alone` and `own`."""
    privacy: Privacy | None

    @property
    def standing(self) -> str:
        standings = ("revoked", "withdrawing", "trusted", "withdrawn", "quarantined", "flagged")
        return next((standing for standing in standings if getattr(self, standing)), "taking part")


@dataclass(frozen=True, kw_only=True)
class Status:
    round: int
    """The last committed."""
    finished: bool
    rounds: int
    """The last to be run, with any that healing adds."""
    healing: int
    """Rounds that the model still needs, after a withdrawal."""
    model_round: int
    """The round whose model is current. After a rollback it is below `round`."""
    serving: bool
    activity: str | None
    task: str
    model: str | None
    address: str
    defence: str
    defence_state: str | None
    protection: str
    signals: dict[str, str]
    """For each: nothing if it is at work on this model, or else why not."""
    sums_from: int
    """The first round whose updates were added to the sites' sums."""
    advice: Advice | None = None
    observe_only: bool
    watermark_strength: float | None
    planting_set: str | None
    accuracy: float | None
    held_out_loss: float | None
    """The median of what the sites last reported, as is each class's `recall`."""
    recall: dict[str, float]
    sites: list[SiteStatus]
    tune: str
    metrics: dict[str, float]
    """On `validation_data`, of the committed model. `export` measures the file that it writes."""
    site_metrics: dict[str, float]
    best_round: int | None
    stopped_early: bool
    retrying: str | None
    """Why the round in progress had to be tried again."""
    waiting_settings: dict[str, str]
    """Those in the file that the running server has yet to take up, and when it will."""
    learning: str
    failure: str | None
    """Why the model is not fit for use, if its figures show that."""
    backwards: list[str]
    """The sites at which it does worse than guessing."""
    findings: list[Finding]
    """Of the survey."""
    attention: list[str] = field(default_factory=list)
    next: str = ""

    @property
    def mislabelled(self) -> set[str]:
        """The sites whose labels seem to run the other way."""
        return {*self.backwards, *(finding.site for finding in self.findings if finding.kind == LABELS)}

    def site(self, name: str) -> SiteStatus:
        return next(site for site in self.sites if site.name == name)


def read_status(folder: Folder) -> Status:
    settings, serving, ledger = folder.settings(), folder.is_held(), folder.ledger
    with ledger.transaction(write=False):
        settings, waiting = running_settings(folder, settings) if serving else (settings, {})
        live = (serving and ledger.fact("activity")) or {}
        connected, counts = set(live.get("connected", ())), ledger.outcome_counts()
        for name, count in live.get("refusals", {}).items():
            counts[name]["refused"] += count
        reported, summed, final = summarise(ledger), ledger.withdrawable(), finals(ledger)
        holdings, claims = defaultdict(Holding, ledger.holdings()), ledger.privacy()
        sites = [
            SiteStatus(
                name=site.name,
                revoked=site.revoked,
                quarantined=site.quarantined,
                trusted=site.trusted,
                connected=site.name in connected,
                flagged=bool((verdict := ledger.latest_verdict(site.name)) and verdict.flagged),
                withdrawn=holdings[site.name].withdrawn,
                withdrawing=site.withdrawing,
                in_model=holdings[site.name].in_model,
                withdrawable=summed.get(site.name, 0),
                outcomes={outcome: counts[site.name][outcome] for outcome in OUTCOMES},
                held_out_loss=own.loss if (own := reported.sites.get(site.name)) else None,
                reported=own,
                privacy=claims.get(site.name),
                final=final.get(site.name, {}),
            )
            for site in ledger.sites().values()
        ]
        head, last = ledger.head(), ledger.last_round()
        rounds = last_round(ledger, settings)
        is_settled = head.number and (last >= rounds or head.number > LOOK_BACK) and not head.healing
        at_sites: Figures = {**reported.sites, **{site: item[SHARED] for site, item in final.items() if SHARED in item}}
        fails = failure(ledger, at_sites) if is_settled else None
        validated = head if head.number >= ledger.measured_since() else replace(head, accuracy=None, metrics={})
        status = Status(
            round=last,
            finished=last >= rounds,
            rounds=rounds,
            healing=head.healing,
            protection=describe_protection(head, ledger, observe_only=settings.observe_only),
            signals=head.protection,
            sums_from=ledger.fact("sums_from") or 1,
            model_round=head.number,
            serving=serving,
            activity=live.get("doing"),
            task=settings.task,
            model=ledger.task_spec().model,
            address=settings.address,
            defence=settings.defence,
            defence_state=head.defence_state if head.defence == settings.defence else None,
            advice=advise(folder),
            observe_only=settings.observe_only,
            watermark_strength=head.watermark_strength,
            planting_set=ledger.fact("planting_set"),
            accuracy=validated.accuracy,
            held_out_loss=reported.loss,
            recall=reported.recall,
            sites=sites,
            tune=settings.tune,
            metrics=validated.metrics,
            site_metrics=reported.metrics,
            best_round=find_best(folder).round,
            stopped_early=rounds <= last < settings.rounds,
            retrying=live.get("cause"),
            waiting_settings=waiting,
            learning=f"no: {fails}" if fails else learning(ledger),
            failure=fails,
            backwards=worse_than_guessing(at_sites) if is_settled else [],
            findings=read_survey(folder).findings,
        )
    return replace(status, attention=attention(status), next=next_command(status, folder.root, settings))


def final_table(sites: Sequence[SiteStatus]) -> Table | None:
    if not (models := [model for model in MODELS if any(model in site.final for site in sites)]):
        return None
    rows = [
        [site.name, f"{max(item.examples for item in site.final.values()):,}"]
        + [site.final[model].brief if model in site.final else "-" for model in models]
        for site in sites
        if site.final
    ]
    title = "Accuracy on each site's held-out examples, with its 95% interval"
    return Table(f"{title}. {' '.join(_MEANINGS[model] for model in models)}", ["site", "examples", *models], rows)


def privacy_table(sites: Sequence[SiteStatus]) -> Table | None:
    if not any(site.privacy for site in sites):
        return None
    title = "Differential privacy, as each site claims it. The server cannot check that."
    return Table(title, ["site", "spent"], [[site.name, str(site.privacy or "none claimed")] for site in sites])
