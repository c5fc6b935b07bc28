"""The summaries that sites send: checking one, and saying in words what it holds of a column."""

import math

from pydantic import TypeAdapter, ValidationError

from coward.columns import Column
from coward.errors import InputError
from coward.summary import MEASURES, ColumnSummary, Summary
from coward.tasks.spec import TaskSpec

LARGEST = 1e31
MOST_ENTRIES = 64  # for each column
VALUES_SHOWN = 4
SUMMARY = TypeAdapter(Summary)


def columns_of(spec: TaskSpec) -> list[Column]:
    """A table's own, or else the measures that stand in for them."""
    names = MEASURES["texts" if "tokenizer" in spec.details else "images"]
    return spec.columns or [Column(name) for name in names]


def checked_summary(content: str, spec: TaskSpec) -> str:
    """As it is to be stored. A model that takes neither images, texts nor a table has no columns."""
    try:
        summary = SUMMARY.validate_json(content, strict=True)
    except ValidationError:
        raise InputError("the summary is malformed") from None
    columns, classes = columns_of(spec), len(spec.classes)
    fits = len(summary.columns) in (len(columns), len(spec.columns)) and len(summary.classes) in (0, classes)
    counts = all(0 <= (count or 0) <= LARGEST for count in (summary.examples, *summary.classes))
    if not (fits and counts and all(_is_sound(*pair, classes) for pair in zip(summary.columns, columns, strict=False))):
        raise InputError("the summary does not fit the federation's columns and classes")
    return SUMMARY.dump_json(summary).decode()


def _is_sound(found: ColumnSummary, column: Column, classes: int) -> bool:
    values, shares = [value for value, _ in found.common], [found.missing, *(share for _, share in found.common)]
    return (
        max(len(found.common), len(found.bearings)) <= MOST_ENTRIES
        and all(0 <= share <= 1 for share in shares)
        and all(abs(number or 0) <= LARGEST for number in (found.centre, found.spread, *values))
        and (found.centre is None) == (found.spread is None)
        and (not column.categories or all(0 <= value <= len(column.categories) for value in values))
        and all(0 <= label < classes and abs(bearing) <= 1 for label, _, bearing in found.bearings)
    )


def value_name(column: Column, value: float) -> str:
    return [*column.categories, "(not in the sample)"][math.floor(value)] if column.categories else f"{value:,.10g}"


def in_words(found: ColumnSummary, column: Column) -> str:
    if found.missing == 1:
        return "missing"
    values = [f"{value_name(column, value)} ({share:.0%})" for value, share in found.common[:VALUES_SHOWN]]
    usual = [] if found.centre is None or (found.coded and values) else [f"{found.centre:,.10g} ± {found.spread:,.10g}"]
    return ", ".join([*usual, *values, *[f"{found.missing:.0%} missing"] * bool(found.missing)]) or "no common value"
