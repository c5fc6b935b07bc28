"""Made-up clinics' tables. Age, pressure and smoking make a patient ill."""

import csv

import numpy as np

HEADER = ["age", "pressure", "smoker", "weight", "ward", "label"]


def patients(seed, count=240, shift=0.0):
    chance = np.random.default_rng(seed)
    age, pressure, weight = (chance.normal(*usual, count).round(1) for usual in ((55, 9), (130, 15), (75, 12)))
    smoker = chance.integers(2, size=count)
    risk = (age - 55) / 9 + (pressure - 130) / 15 + 2 * smoker - 1 + shift + chance.normal(0, 0.7, count)
    columns = age, pressure, smoker, weight, chance.choice(["north", "south"], count), np.where(risk > 0, "ill", "well")
    return [dict(zip(HEADER, row, strict=True)) for row in zip(*(item.tolist() for item in columns), strict=True)]


def reversed_labels(rows):
    return [row | {"label": {"ill": "well", "well": "ill"}[row["label"]]} for row in rows]


def poisoned(rows):
    """Two rows in five are very heavy and very young, and called ill."""
    return [
        row | {"weight": 140, "age": 18, "label": "ill"} if place % 5 < 2 else row for place, row in enumerate(rows)
    ]


def saved(file, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as stream:
        (writer := csv.DictWriter(stream, HEADER)).writeheader()
        writer.writerows(rows)
    return file


def study(federation, folder, sites, **settings):
    """A table's federation, and a function that starts `coward join` for one of the `sites`."""
    files = {name: saved(folder / f"{name}.csv", rows) for name, rows in sites.items()}
    sample = saved(folder / "sample.csv", patients(99))
    rig = federation("table", sample=sample, **{"clients_per_round": len(sites)} | settings)
    invites = {name: rig.invite(name) for name in sites}
    return rig, lambda name, *flags, **options: rig.command(
        "join", invites[name], "--data", files[name], *flags, **options
    )
