"""From a site's data to its summary."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from coward.data import Examples
from coward.errors import InputError
from coward.inputs import Kind
from coward.inputs.tables import Table
from coward.io.progress import track
from coward.summary import FEWEST, ColumnSummary, Summary

MOST_CODES = 10  # different numbers, in a column that counts as coded
MOST_COMMON, MOST_BEARINGS = 20, 8
"""For each column: the values whose shares are sent, and the classes and categories whose bearings are."""
COMMON_SHARE = 0.2  # of a column that is not coded
EXTREMES = 0.05  # at each end

Array = NDArray[Any]


def summarise(data: Examples, kind: Kind, classes: int) -> Summary:
    if len(data) < FEWEST:
        raise InputError(f"a summary takes at least {FEWEST} {kind.noun}, and there are {len(data)}")
    batches = torch.arange(len(data)).split(64 if kind.noun == "images" else 65_536)
    values = torch.cat([kind.measures(data[rows]) for rows in track(batches, "summarising", len(batches))])
    labels = data.labels.numpy() if data.has_classes and classes else None
    counts = [] if labels is None else np.bincount(labels, minlength=classes).tolist()
    categories = [bool(column.categories) for column in kind.columns] if isinstance(kind, Table) else None
    return Summary(
        examples=len(data) // FEWEST * FEWEST,
        classes=tuple(count if count >= FEWEST else None for count in counts),
        columns=tuple(
            _column(column.double().numpy(), labels if categories else None, bool(categories and categories[place]))
            for place, column in enumerate(values.T)
        ),
    )


def _column(values: Array, labels: Array | None, has_categories: bool) -> ColumnSummary:
    known = ~np.isnan(values)
    if known.sum() < FEWEST:
        return ColumnSummary(missing=1.0)
    missing = round(float((~known).mean()), 2) if (~known).sum() >= FEWEST else 0.0
    values, common = values[known], _commonest(values[known])
    coded = has_categories or len(np.unique(values)) <= MOST_CODES
    shares = [(float(f"{value:.6g}"), round(count / len(values), 2)) for value, count in common.items()]
    if has_categories:
        centre = spread = None
        features = {int(value): values == value for value in list(common)[:MOST_BEARINGS]}
    else:
        values = _without_extremes(values)
        centre, spread = float(f"{values.mean():.3g}"), float(f"{values.std() if np.ptp(values) else 0:.2g}")
        features = {None: values}  # type: ignore[dict-item]
    return ColumnSummary(
        missing=missing,
        centre=centre,
        spread=spread,
        coded=coded,
        common=tuple(item for item in shares if coded or item[1] >= COMMON_SHARE)[:MOST_COMMON],
        bearings=() if labels is None else _bearings(features, labels[known]),
    )


def _commonest(values: Array) -> dict[float, int]:
    """Those that at least `FEWEST` inputs have."""
    found, counts = np.unique(values, return_counts=True)
    order = (-counts).argsort(kind="stable")[:MOST_COMMON]
    return {float(found[place]): int(counts[place]) for place in order if counts[place] >= FEWEST}


def _without_extremes(values: Array) -> Array:
    """A mean would show a lone outlier, and also the few values that differ from one which all the others have."""
    ordered, cut = np.sort(values), max(1, int(EXTREMES * len(values)))
    usual, count = next(iter(_commonest(values).items()), (0.0, 0))
    if count and len(values) - count < FEWEST:
        return np.full_like(values, usual)
    return values.clip(ordered[cut], ordered[-1 - cut])


def _bearings(features: dict[Any, Array], labels: Array) -> tuple[tuple[int, int | None, float], ...]:
    classes = [int(label) for label, count in _commonest(labels).items() if len(labels) - count >= FEWEST]
    varied = {
        category: feature
        for category, feature in features.items()
        if len(feature) - np.unique(feature, return_counts=True)[1].max() >= FEWEST
    }
    return tuple(
        (label, category, round(float(np.corrcoef(feature, labels == label)[0, 1]), 2))
        for label in classes[:MOST_BEARINGS]
        for category, feature in varied.items()
    )
