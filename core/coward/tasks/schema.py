"""Settling once, from the operator's sample, how every site's files are read."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from coward.columns import Column, Dialect
from coward.data.labels import Spellings, distinct, folded, is_missing
from coward.data.numbers import OTHER, Numbers, shown_mark
from coward.data.sheets import Sheet
from coward.errors import InputError, unknown
from coward.task_keys import SchemaKeys
from coward.tasks.spec import TaskSpec

log = logging.getLogger(__name__)

MOST_CATEGORIES, MOST_CLASSES, SHOWN = 1000, 10_000, 8
MOSTLY = 0.8  # of a column's values are numbers: then the others are mistakes, and not categories
ALL_DIFFERENT, MOSTLY_DIFFERENT = 5, 20
"""From so many values on, a column holds names if each row has another, or if a value has under four rows."""


def table_details(sheet: Sheet, keys: SchemaKeys) -> dict[str, Any]:
    """The `columns` and the `dialect` of a task's spec."""
    ignored, coded = (
        _named(sheet, key, names) for key, names in (("ignore", keys.ignore), ("categories", keys.categories))
    )
    if not (names := [name for name in sheet.columns if name not in ignored]):
        raise InputError(f"{sheet.file} has no column beside its label")
    cells = {name: Numbers(sheet, name, keys.missing) for name in names}
    for name, found in cells.items():
        if found.texts.null_count == len(sheet):
            raise InputError(f"{sheet.file}, column {name!r}: it has no value; fill in a few, or add it to ignore")
    numbers = {name: found for name, found in cells.items() if name not in coded and _holds_numbers(found)}
    shown = shown_mark(list(numbers.values()))
    mark = keys.decimal_mark or shown or "." * (sheet.delimiter == ",")
    columns = [
        _numbers(numbers[name], shown, mark)
        if name in numbers
        else _categories(sheet, name, keys, stated=name in coded)
        for name in names
    ]
    dialect = Dialect(header=list(keys.columns), missing=list(keys.missing), decimal_mark=mark)
    return {"columns": [asdict(column) for column in columns], "dialect": asdict(dialect)}


def classes_in(sheet: Sheet, spellings: Mapping[str, Sequence[str]]) -> list[str]:
    """Those that `spellings` names, and each other label that the sample has."""
    label = str(sheet.label)
    stated = Spellings((text, 0) for name, texts in spellings.items() for text in (name, *texts))
    texts, places = sheet.spellings(label)
    found = {place: text for place, text in enumerate(texts) if stated.find(text) is None}
    if absent := [place for place, text in found.items() if is_missing(text)]:
        cause = f"the label is missing ({texts[absent[0]]!r}); remove the row, or if that is a class, name it in labels"
        raise sheet.error(int((places == absent[0]).argmax()), label, cause)
    if not 2 <= len(names := [*spellings, *_distinct(label, list(found.values()))]) <= MOST_CLASSES:
        raise InputError(
            f"{sheet.file}, column {label!r}: it has {len(names)} classes, and needs 2 to {MOST_CLASSES:,}"
        )
    return sorted(names, key=lambda name: (len(key := folded(name)) * key.isdecimal(), key, name))


def describe_schema(spec: TaskSpec) -> Iterator[str]:
    spellings, dialect = spec.details.get("labels", {}), spec.dialect
    classes = [f"{name} ({_some(spellings[name])})" if name in spellings else name for name in spec.classes]
    if classes:
        yield f"Classes: {_some(classes, 20)}."
    for column in spec.columns:
        kind = f"{len(column.categories)} categories: {_some(column.categories)}"
        yield f"  {column.name}: " + (
            kind if column.categories else f"numbers, about {column.mean:,.4g} ± {column.scale:,.3g}"
        )
    if spec.columns:
        mark = {".": "a point", ",": "a comma"}.get(dialect.decimal_mark, "not settled, so 1.250 will be refused")
        missing = " ".join([".", "?", "NA", *dialect.missing])
        yield f"The decimal mark is {mark}. Missing values are empty, or one of: {missing}"
        yield "These names and figures go to every site, and into the exported model."
        yield "To overrule them, run init again with categories, ignore, missing, decimal_mark or labels.CLASS."
    if scale := spec.details.get("pixel_range"):
        yield f"In images of more than 8 bits, {scale[0]:g} is black and {scale[1]:g} is white; see pixel_range."


def _named(sheet: Sheet, key: str, names: Sequence[str]) -> set[str]:
    known = {folded(name): name for name in sheet.columns}
    if absent := [name for name in names if folded(name) not in known]:
        raise InputError(f"{key}: {unknown('column', absent[0], sheet.columns)}")
    return {known[folded(name)] for name in names}


def _holds_numbers(found: Numbers) -> bool:
    """Digits with a leading zero are a code: 042 is not 42."""
    return found.share >= MOSTLY and not pc.any(pc.match_substring_regex(found.texts, r"^0\d+$")).as_py()


def _numbers(found: Numbers, shown: str, mark: str) -> Column:
    grouped = bool(mark and pc.any(found.ambiguous(OTHER[mark])).as_py())
    try:
        values = found.read_as_settled(shown, mark, grouped=grouped)
    except InputError as error:
        ways = (
            f"; if these are codes, add --set categories={found.name}, or if it is a missing value, name it in missing"
        )
        raise InputError(f"{error}{ways * bool(re.search('is not a number$', str(error)))}") from None
    values = values[~np.isnan(values)]
    mean, scale = (float(np.nan_to_num(figure(values))) for figure in (np.mean, np.std))
    mean, scale = float(f"{mean:.7g}"), float(f"{scale or abs(mean) or 1:.7g}")
    return Column(found.name, mean, scale, grouped=grouped, whole=not (values % 1).any())


def _categories(sheet: Sheet, name: str, keys: SchemaKeys, *, stated: bool) -> Column:
    texts, places = sheet.spellings(name)
    counts = {
        text: count
        for text, count in zip(texts, np.bincount(places), strict=True)
        if not is_missing(text, keys.missing)
    }
    where, count, rows = f"{sheet.file}, column {name!r}", len(counts), sum(counts.values())
    if count > MOST_CATEGORIES:
        raise InputError(
            f"{where}: it has {count:,} categories, and the limit is {MOST_CATEGORIES:,}; add it to ignore"
        )
    if not stated and (ALL_DIFFERENT <= count == rows or MOSTLY_DIFFERENT <= count > rows / 4):
        raise InputError(
            f"{where}: it has {count} different values in {rows} rows, as names or dates do, and each would go to "
            f"every site; add --set ignore={name}, or --set categories={name} if they are categories"
        )
    categories = sorted(_distinct(name, list(counts)), key=lambda text: (folded(text), text))
    return Column(name, categories=categories, has_other=True)


def _distinct(column: str, texts: list[str]) -> list[str]:
    """Says which were taken for one, and which were not although only their case differs."""
    groups = distinct(texts)
    if merged := [" = ".join([first, *others]) for first, others in groups.items() if others]:
        log.info("%s: these spellings are read as one: %s", column, _some(merged))
    forms = Counter(map(folded, groups))
    if apart := [text for text in groups if forms[folded(text)] > 1]:
        log.warning("%s: these differ only in case, and are kept apart: %s", column, _some(apart))
    return list(groups)


def _some(names: Sequence[str], most: int = SHOWN) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
