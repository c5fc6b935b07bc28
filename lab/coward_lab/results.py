"""A run's result on disk: `result.json`, and `updates.csv` with a row for each site in each round."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coward.errors import InputError
from coward.io import atomic
from coward.io.csv import load_rows, save_rows

FORMAT_VERSION = 1
SUMMARY, UPDATES = "result.json", "updates.csv"


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any]
    updates: list[dict[str, Any]] = field(default_factory=list)

    def write(self, folder: Path) -> None:
        """The summary goes last, as it marks the run finished."""
        folder.mkdir(parents=True, exist_ok=True)
        if self.updates:
            save_rows(folder / UPDATES, self.updates)
        content = json.dumps({"format": FORMAT_VERSION} | self.summary, indent=1)
        atomic.write(folder / SUMMARY, content.encode() + b"\n", atomic.PUBLIC)

    @classmethod
    def read(cls, folder: Path) -> "Result":
        file = folder / SUMMARY
        try:
            summary = json.loads(file.read_bytes())
            version = int(summary.get("format", 1))
        except (ValueError, AttributeError, TypeError):
            raise InputError(f"{file} is damaged; remove it, and run that experiment again") from None
        if version > FORMAT_VERSION:
            raise InputError(f"{file} has format version {version}; upgrade Coward to read it")
        return cls(summary, load_rows(folder / UPDATES) if (folder / UPDATES).exists() else [])
