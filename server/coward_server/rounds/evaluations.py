"""The sites' evaluations: checking one, and summing them up. Medians keep one liar from moving the summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from coward_proto import MOST_METRICS
from coward_proto import federation_pb2 as pb
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import EvaluationRecord

LARGEST_FIGURE = 1e9
LONGEST_NAME = 64


def checked(site: str, start: pb.UploadStart, classes: Sequence[str]) -> EvaluationRecord | None:
    """What makes no sense is dropped, and the upload counts all the same."""
    found = start.evaluation
    loss = found.loss if abs(found.loss) <= LARGEST_FIGURE else None
    metrics = {
        name: value
        for name, value in sorted(found.metrics.items())[:MOST_METRICS]
        if abs(value) <= LARGEST_FIGURE and 0 < len(name) <= LONGEST_NAME and name.isprintable()
    }
    if not start.HasField("evaluation") or (loss is None and not metrics):
        return None
    given = found.recall if len(found.recall) == len(classes) else ()
    recall = [round(value, 4) if math.isfinite(value) and 0 <= value <= 1 else None for value in given]
    return EvaluationRecord(start.broadcast.round, site, loss, recall, metrics)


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
        item.client: Reported(
            item.round,
            item.loss,
            {name: value for name, value in zip(classes, item.recall, strict=False) if value is not None},
            item.metrics,
        )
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
