"""Where a federation stands, read from its folder. The server need not be running."""

from dataclasses import dataclass

from coward_server.rounds.evaluations import summarise
from coward_server.storage.doubts import Advice, standing_advice
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import OUTCOMES


@dataclass(frozen=True, kw_only=True)
class SiteStatus:
    name: str
    revoked: bool
    quarantined: bool
    connected: bool
    flagged: bool
    """On its latest scored update."""
    outcomes: dict[str, int]
    held_out_loss: float | None

    @property
    def standing(self) -> str:
        return (
            "revoked" if self.revoked else "quarantined" if self.quarantined else "flagged" if self.flagged else "good"
        )


@dataclass(frozen=True, kw_only=True)
class Status:
    round: int
    """The last committed."""
    finished: bool
    rounds: int
    model_round: int
    """The round whose model is current. After a rollback it is below `round`."""
    serving: bool
    activity: str | None
    task: str
    model: str | None
    address: str
    defence: str
    defence_state: str | None
    advice: Advice | None = None
    observe_only: bool
    watermark_strength: float | None
    planting_set: str | None
    accuracy: float | None
    held_out_loss: float | None
    """The median of what the sites last reported, as is each class's `recall`."""
    recall: dict[str, float]
    sites: list[SiteStatus]


def read_status(folder: Folder) -> Status:
    settings, serving, ledger = folder.settings(), folder.is_held(), folder.ledger
    with ledger.transaction(write=False):
        live = (serving and ledger.fact("activity")) or {}
        connected, counts = set(live.get("connected", ())), ledger.outcome_counts()
        reported = summarise(ledger)
        sites = [
            SiteStatus(
                name=site.name,
                revoked=site.revoked,
                quarantined=site.quarantined,
                connected=site.name in connected,
                flagged=bool((verdict := ledger.latest_verdict(site.name)) and verdict.flagged),
                outcomes={outcome: counts[site.name][outcome] for outcome in OUTCOMES},
                held_out_loss=reported.losses.get(site.name),
            )
            for site in ledger.sites().values()
        ]
        head, last = ledger.head(), ledger.last_round()
        return Status(
            round=last,
            finished=last >= settings.rounds,
            rounds=settings.rounds,
            model_round=head.number,
            serving=serving,
            activity=live.get("doing"),
            task=settings.task,
            model=ledger.task_spec().model,
            address=settings.address,
            defence=settings.defence,
            defence_state=head.defence_state if head.defence == settings.defence else None,
            advice=standing_advice(ledger),
            observe_only=settings.observe_only,
            watermark_strength=head.watermark_strength,
            planting_set=ledger.fact("planting_set"),
            accuracy=head.accuracy,
            held_out_loss=reported.loss,
            recall=reported.recall,
            sites=sites,
        )
