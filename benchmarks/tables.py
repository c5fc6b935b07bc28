"""Reading a table, and predicting on it, beside pandas and the bare model."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import coward
from benchmarks.figures import Figure, fastest
from coward.exported.files import write_model
from coward.tasks import load_task
from coward_cli.models import predict

SIZES = (30_000, 300_000)


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            yield from _of_size(Path(folder), rows)


def _of_size(folder: Path, rows: int) -> Iterator[Figure]:
    file, exported = folder / "rows.csv", folder / "model.safetensors"
    _patients(rows).to_csv(file, index=False)
    task = load_task("table", sample=file)
    write_model(exported, task.spec, task.first_state(0), 0)
    model = coward.load(exported)

    @torch.no_grad()
    def bare() -> tuple[pd.DataFrame, torch.Tensor]:
        frame = pd.read_csv(file)
        cells = [
            pd.Categorical(frame[column.name], column.categories).codes if column.categories else frame[column.name]
            for column in task.spec.columns
        ]
        inputs = torch.tensor(np.column_stack(cells), dtype=torch.float32)
        return frame, torch.cat([model.model(part) for part in inputs.split(4096)]).softmax(dim=1)

    def bare_predict() -> None:
        probabilities, labels = bare()[1].max(dim=1)
        found = {"class": np.array(model.classes)[labels], "probability": probabilities.numpy().round(4)}
        pd.DataFrame(found).to_csv(io.StringIO())

    def bare_evaluate() -> None:
        frame, probabilities = bare()
        labels = (frame["label"] == model.classes[1]).to_numpy()
        balanced_accuracy_score(labels, probabilities.argmax(dim=1)), roc_auc_score(labels, probabilities[:, 1])

    def ours(as_csv: bool) -> None:
        with redirect_stdout(io.StringIO()):
            predict(exported, [file], as_csv=as_csv, device="cpu")

    beside, theirs = "pandas and the bare model", fastest(bare_predict)
    yield Figure(
        f"Reading {rows:,} rows",
        fastest(lambda: task.read(file)),
        "`pandas.read_csv`",
        fastest(lambda: pd.read_csv(file)),
        2,
    )
    yield Figure("`predict --csv` on them", fastest(lambda: ours(True)), beside, theirs, 3)
    yield Figure("`predict`, as a table", fastest(lambda: ours(False)), beside, theirs, 3)
    yield Figure("`evaluate`", fastest(lambda: model.evaluate(file)), beside, fastest(bare_evaluate), 3)


def _patients(rows: int) -> pd.DataFrame:
    """Eight columns of numbers, of which two have gaps, and three of categories."""
    chance = np.random.default_rng(rows)
    numbers = {f"test {place}": chance.normal(100, 20, rows).round(place % 4) for place in range(8)}
    for name in ("test 1", "test 6"):
        numbers[name][chance.random(rows) < 0.1] = np.nan
    coded = {
        f"ward {size}": chance.choice([f"unit {letter}" for letter in "abcdefghijkl"[:size]], rows)
        for size in (2, 5, 12)
    }
    return pd.DataFrame(numbers | coded | {"label": chance.choice(["ill", "well"], rows)})
