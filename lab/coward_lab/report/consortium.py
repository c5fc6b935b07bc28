"""A consortium's runs, each beside its undefended twin and beside plain averaging over its honest sites."""

from collections.abc import Iterable, Sequence

from coward.io.tables import Table
from coward_lab.report.labels import labeller, order, side
from coward_lab.report.runs import Row, grouped, setting

HEADINGS = ["attack", "from round", "success: attack-free", "undefended", "defended", "left out", "accuracy lost"]


def consortium(rows: Sequence[Row]) -> list[Table]:
    """One table for each federation. A cell has a figure for each seed; the last two are the worst honest site's."""
    rows = sorted(
        (row for row in rows if "quirks" in row and "sites" not in row), key=lambda row: (order(row), row["seed"])
    )
    defended = [row for row in rows if row["defence"] != "none"]
    attack = labeller(defended, "attack", "defence", always=["attack", "trigger"])
    return [
        Table(title, HEADINGS, [_line(name, seeds, rows) for (name, _), seeds in runs.items()])
        for title, members in grouped(defended, _title).items()
        for runs in [grouped(members, lambda row: (attack(row), row["attack_from"]))]
    ]


def _title(row: Row) -> str:
    return f"{row.get('model') or row['task']}, tuned {row.get('tune', 'full')}; sites: {row['quirks']}"


def _line(name: str, seeds: Sequence[Row], rows: Sequence[Row]) -> list[str]:
    attacked = seeds[0]["attack"] != "none"
    plain = [_plain_averaging(row, rows) for row in seeds]
    twins = [_find(rows, {key: row[key] for key in setting(row) if side(key) != "defence"}, row) for row in seeds]

    def successes(found: Iterable[Row | None]) -> str:
        return _each(None if row is None else row["attack_success"] for row in found) if attacked else "-"

    return [
        name if attacked else "none",
        str(seeds[0]["attack_from"]) if attacked else "-",
        *map(successes, (plain, twins, seeds)),
        _each(row["worst_site_flag_rate"] for row in seeds),
        _each(_accuracy_lost(row, other) for row, other in zip(seeds, plain, strict=True)),
    ]


def _attackers(row: Row) -> int:
    return int(row["attackers"]) if row["attack"] != "none" else 0


def _plain_averaging(row: Row, rows: Sequence[Row]) -> Row | None:
    count = _attackers(row)
    quirks = " ".join(["absent"] * count + row["quirks"].split()[count:])
    keys = {key: row.get(key) for key in ("task", "model", "tune", "images", "trigger", "target")}
    return _find(rows, keys | {"quirks": quirks, "attack": "none"}, row)


def _find(rows: Sequence[Row], keys: Row, like: Row) -> Row | None:
    wanted = keys | {"defence": "none", "seed": like["seed"]}
    return next((row for row in rows if all(row.get(key) == value for key, value in wanted.items())), None)


def _accuracy_lost(row: Row, plain: Row | None) -> float | None:
    if plain is None:
        return None
    ours, theirs = (list(map(float, str(item["site_accuracy"]).split()))[_attackers(row) :] for item in (row, plain))
    return max(other - own for own, other in zip(ours, theirs, strict=True))


def _each(figures: Iterable[float | None]) -> str:
    return " / ".join("-" if figure is None else f"{100 * figure:z.0f}" for figure in figures)
