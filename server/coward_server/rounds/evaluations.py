"""The sites' evaluations: checking one, and summing them up. Medians keep one liar from moving the summary."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from coward_proto import federation_pb2 as pb
from coward_server.storage.ledger import Ledger
from coward_server.storage.ledger.records import EvaluationRecord

LARGEST_LOSS = 1e9


def checked(site: str, start: pb.UploadStart, classes: Sequence[str]) -> EvaluationRecord | None:
    """What makes no sense is dropped, and the upload counts all the same."""
    found = start.evaluation
    if not start.HasField("evaluation") or not abs(found.loss) <= LARGEST_LOSS:
        return None
    given = found.recall if len(found.recall) == len(classes) else ()
    recall = [round(value, 4) if math.isfinite(value) and 0 <= value <= 1 else None for value in given]
    return EvaluationRecord(start.broadcast.round, site, found.loss, recall)


@dataclass(frozen=True)
class Summary:
    losses: dict[str, float]
    loss: float | None
    recall: dict[str, float]


def summarise(ledger: Ledger) -> Summary:
    """Over the latest evaluation of each site that is admitted."""
    admitted = ledger.admitted()
    latest = [item for item in ledger.latest_evaluations() if item.client in admitted]
    columns = zip(*(item.recall for item in latest if item.recall), strict=True)
    known = ([value for value in column if value is not None] for column in columns)
    recall = {name: median(values) for name, values in zip(ledger.task_spec().classes, known, strict=False) if values}
    return Summary(
        {item.client: item.loss for item in latest}, median(item.loss for item in latest) if latest else None, recall
    )
