"""Reading all of a site's data once, before its first round, to say what it holds."""

from collections.abc import Sequence

import torch

from coward.data import Reading
from coward.inputs import Kind
from coward.io.progress import track

CLASSES_SHOWN = 20


def inventory(reading: Reading, kind: Kind, classes: Sequence[str]) -> list[str]:
    """Raises `InputError` for the first input that cannot be read."""
    examples = reading.examples
    batches = torch.arange(len(examples)).split(65_536 if torch.is_tensor(examples.inputs) else 16)
    for rows in track(batches, f"reading {kind.noun}", len(batches)):
        for row, blank in zip(rows.tolist(), kind.blank(examples.batch(rows)[0]), strict=False):
            if blank:
                reading.notes.add("came out blank", reading.names[row])
    line = f"read {len(examples)} {kind.noun}"
    if classes and torch.is_tensor(examples.labels):
        counts = [
            f"{count} of class {name}"
            for name, count in zip(classes, examples.labels.bincount(minlength=len(classes)).tolist(), strict=True)
        ]
        lines = [", ".join(counts[start : start + CLASSES_SHOWN]) for start in range(0, len(counts), CLASSES_SHOWN)]
        return [f"{line}: {lines[0]}", *lines[1:], *reading.notes.lines()]
    return [line, *reading.notes.lines()]
