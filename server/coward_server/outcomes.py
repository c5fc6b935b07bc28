"""From a finished round to its lines in the ledger: one outcome for each site that was chosen."""

from collections.abc import Container
from typing import Any

from coward.rounds import RoundResult
from coward_server.collection import Collection
from coward_server.ledger.records import VerdictRecord


def verdict_records(
    collection: Collection, result: RoundResult, quarantined: Container[str], admitted: Container[str]
) -> list[VerdictRecord]:
    records = []
    for site in sorted(collection.chosen):
        found: dict[str, Any]
        if verdict := result.verdicts.get(site):
            outcome = "quarantined" if site in quarantined else "flagged" if verdict.flagged else "accepted"
            found = vars(verdict) | {"aggregated": site in result.aggregated}
        elif site in collection.refusals:
            outcome, found = "refused", {"reason": collection.refusals[site]}
        else:
            outcome, found = "missing", {"reason": "no upload by the deadline" if site in admitted else "revoked"}
        records.append(VerdictRecord(round=collection.number, client=site, outcome=outcome, **found))
    return records
