"""A long record, written straight into a ledger."""

from dataclasses import replace

from coward_server.rounds.best import note_best
from coward_server.storage.ledger.records import EvaluationRecord, VerdictRecord


def invent_history(folder, rounds, sites):
    ledger, names = folder.ledger, [f"site-{number}" for number in range(sites)]
    scores = {"collision": 0.1234567, "direction": 1.0234567, "contribution": 0.2345678}
    with ledger.transaction():
        first = ledger.head()
        for name in names:
            ledger.admit(name, name, "")
        for number in range(1, rounds + 1):
            found = {"outcome": "accepted", "reason": "", "flagged": False, "aggregated": True}
            verdicts = [
                VerdictRecord(round=number, client=name, scores=scores, thresholds=scores, **found) for name in names
            ]
            ledger.commit(replace(first, number=number, parent=number - 1), verdicts)
            ledger.add_evaluations(EvaluationRecord(number, name, 1 / number, []) for name in names)
        (folder.checkpoints / f"{rounds:06}.model.safetensors").hardlink_to(
            folder.checkpoints / "000000.model.safetensors"
        )
        note_best(folder)
