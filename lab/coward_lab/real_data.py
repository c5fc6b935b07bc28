"""Lays out public data sets as one file or folder for each real site, for the files under `experiments`.

    python -m coward_lab.real_data SOURCE data

docs/experiments.md says what `SOURCE` holds. A set that is missing there is passed over.
"""

import csv
import io
import lzma
import shutil
import sys
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
EMPLOYERS = {
    "Private": "private",
    "Self-emp-not-inc": "self-employed",
    "Self-emp-inc": "incorporated",
    "Local-gov": "local",
    "State-gov": "state",
    "Federal-gov": "federal",
}
CENSUS_ROWS = 1500  # for each employer, at most
TWO_CLASSES = ("dog", "horse")


def hospitals(source: Path, out: Path) -> None:
    """The grades of disease, 1 to 4, become one class."""
    for name in HOSPITALS:
        with (source / f"{name}.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        labelled = ([*row[:-1], "disease" if float(row[-1]) else "healthy"] for row in rows)
        _write(out / "hospitals" / f"{name}.csv", [*header[:-1], "label"], labelled)


def census(source: Path, out: Path) -> None:
    """Each kind of employer is a site. Its column stays, so each site has a value that no other has."""
    with lzma.open(source, "rt", newline="") as file:
        header, *rows = filter(None, csv.reader(file, skipinitialspace=True))
    place, header = header.index("workclass"), [*header[:-1], "label"]
    for value, name in EMPLOYERS.items():
        _write(out / "census" / f"{name}.csv", header, [row for row in rows if row[place] == value][:CENSUS_ROWS])
    _write(out / "census" / "sample.csv", header, rows[-CENSUS_ROWS:])


def reviews(source: Path, out: Path) -> None:
    shutil.copytree(source, out / "reviews", dirs_exist_ok=True, copy_function=shutil.copyfile)
    (out / "reviews").chmod(0o755)


def pacs(source: Path, out: Path) -> None:
    with tarfile.open(source) as archive:
        archive.extractall(out, filter="data")
    for name in TWO_CLASSES:
        for folder in (out / "pacs").glob(f"*/{name}"):
            shutil.copytree(folder, out / "pacs-two" / folder.parent.name / name, dirs_exist_ok=True)


def cifar10(source: Path, out: Path) -> None:
    """For pretraining. One array loads far faster than 60,000 files."""
    parts: dict[str, list[tuple[int, str, np.ndarray]]] = {"train": [], "test": []}
    with tarfile.open(source, "r|xz") as archive:
        for member in archive:
            if file := archive.extractfile(member):
                path = Path(member.name)
                parts[path.parts[-3]].append(
                    (int(path.stem), path.parts[-2], np.asarray(Image.open(io.BytesIO(file.read()))))
                )
    arrays: dict[str, Any] = {}
    for part, images in parts.items():
        _, names, pixels = zip(*sorted(images, key=lambda image: image[:2]), strict=True)
        arrays |= {f"x_{part}": np.stack(pixels), f"y_{part}": np.unique(names, return_inverse=True)[1]}
    np.savez(out / "cifar10.npz", **arrays)


def _write(file: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as opened:
        csv.writer(opened).writerows([header, *rows])


SETS = {"heart": hospitals, "adult.data.xz": census, "reviews": reviews, "pacs.tar.xz": pacs, "cifar10.tar.xz": cifar10}


def main(source: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, lay_out in SETS.items():
        if (source / name).exists():
            lay_out(source / name, out)
        else:
            print(f"{source / name} is missing", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
