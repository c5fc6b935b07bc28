"""The sites' evaluations: checking one, and summing them up. Medians keep one liar from moving the summary."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from coward.io.wording import interval, with_interval
from coward_proto import MODELS, MOST_METRICS
from coward_proto import federation_pb2 as pb
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import EvaluationRecord, Privacy

LARGEST_FIGURE = 1e9
LONGEST_NAME = 64


def checked(site: str, number: int, found: pb.Evaluation, classes: Sequence[str]) -> EvaluationRecord | None:
    """What makes no sense is dropped, and an upload counts all the same."""
    loss = found.loss if abs(found.loss) <= LARGEST_FIGURE else None
    metrics = {
        name: value
        for name, value in sorted(found.metrics.items())[:MOST_METRICS]
        if abs(value) <= LARGEST_FIGURE and 0 < len(name) <= LONGEST_NAME and name.isprintable()
    }
    if loss is None and not metrics:
        return None
    recall = shares(found.recall if len(found.recall) == len(classes) else ())
    return EvaluationRecord(number, site, loss, recall, metrics, min(found.examples, int(LARGEST_FIGURE)))


def checked_privacy(start: pb.UploadStart) -> Privacy | None:
    claim = start.privacy
    is_sound = 0 < claim.delta < 1 and all(0 <= value <= LARGEST_FIGURE for value in (claim.epsilon, claim.budget))
    return Privacy(claim.epsilon, claim.delta, claim.budget) if is_sound else None


def shares(values: Iterable[float]) -> list[float | None]:
    return [round(value, 4) if 0 <= value <= 1 else None for value in values]


def by_class(classes: Sequence[str], recall: Sequence[float | None]) -> dict[str, float]:
    return {name: value for name, value in zip(classes, recall, strict=False) if value is not None}


@dataclass(frozen=True)
class Final:
    """One of a site's models once the rounds are over, on held-out examples that chose nothing."""

    examples: int
    loss: float | None
    recall: dict[str, float]
    metrics: dict[str, float]
    accuracy: float | None
    interval: tuple[float, float] | None
    """Of the accuracy, at 95%."""

    @property
    def brief(self) -> str:
        if self.accuracy is not None:
            return with_interval(self.accuracy, self.examples)
        return "-" if self.loss is None else f"loss {self.loss:.3f}"


def finals(ledger: Ledger) -> dict[str, dict[str, Final]]:
    """By site that is admitted, and then by `alone`, `shared` or `own`."""
    admitted, classes = ledger.admitted(), ledger.task_spec().classes

    def final(item: EvaluationRecord) -> Final:
        (accuracy,) = shares([item.metrics.get("accuracy", math.nan)])
        reach = None if accuracy is None else interval(accuracy, item.examples)
        return Final(item.examples, item.loss, by_class(classes, item.recall), item.metrics, accuracy, reach)

    return {
        site: {model: final(models[model]) for model in MODELS if model in models}
        for site, models in ledger.conclusions().items()
        if site in admitted
    }


@dataclass(frozen=True)
class Reported:
    """One site's latest figures. They are of the model that round `round` began with."""

    round: int
    loss: float | None
    recall: dict[str, float]
    metrics: dict[str, float]


@dataclass(frozen=True)
class Summary:
    sites: dict[str, Reported]
    loss: float | None
    recall: dict[str, float]
    metrics: dict[str, float]


def summarise(ledger: Ledger) -> Summary:
    """Over the latest evaluation of each site that is admitted."""
    admitted, classes = ledger.admitted(), ledger.task_spec().classes
    sites = {
        item.client: Reported(item.round, item.loss, by_class(classes, item.recall), item.metrics)
        for item in ledger.latest_evaluations()
        if item.client in admitted
    }
    losses = [site.loss for site in sites.values() if site.loss is not None]
    recall = _medians([site.recall for site in sites.values()])
    return Summary(
        sites,
        median(losses) if losses else None,
        {name: recall[name] for name in classes if name in recall},
        _medians([site.metrics for site in sites.values()]),
    )


def _medians(tables: list[dict[str, float]]) -> dict[str, float]:
    columns: dict[str, list[float]] = {}
    for table in tables:
        for name, value in table.items():
            columns.setdefault(name, []).append(value)
    return {name: median(values) for name, values in columns.items()}
