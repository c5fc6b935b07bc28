"""Sets the demo up: `python -m coward_lab.demo.staging FEDERATION SITES [KEY=VALUE]...` does it for containers.

Each site gets a folder under SITES, which holds its invite and its images and nothing else.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from coward.data import Examples, load_images
from coward.data_sets import DATA_SETS
from coward.io import atomic
from coward_lab.demo import plan
from coward_lab.partition import dirichlet_shards
from coward_server.admin import sites as site_admin
from coward_server.admin.init import create
from coward_server.storage.folder import Folder

INVITE = "site.invite"
IMAGES = "images.npz"


def digits(split: str) -> Examples:
    return load_images(
        None, name="digits", shape=DATA_SETS["digits"].shape, classes=DATA_SETS["digits"].classes, split=split
    )


def stage(root: Path, sites: Path, assignments: Iterable[str], *, key: bytes | None = None) -> Folder:
    """Does only what is left to do, so a second run leaves a federation as it is."""
    folder = Folder(root)
    if not folder.ledger.file.exists():
        root.mkdir(parents=True, exist_ok=True)
        _save(digits("test"), root / "validation.npz")
        create(root, "digits", [*plan.SETTINGS, f"validation_data={root / 'validation.npz'}", *assignments], key=key)
    shards = dirichlet_shards(digits("train"), len(plan.SITES), plan.ALPHA, folder.settings().seed)
    invited = folder.ledger.sites()
    for name, shard in zip(plan.SITES, shards, strict=True):
        if name in invited and (invited[name].revoked or (sites / name / INVITE).exists()):
            continue
        (sites / name).mkdir(parents=True, exist_ok=True)
        (sites / name / INVITE).unlink(missing_ok=True)  # of a federation whose folder is gone
        _save(shard, sites / name / IMAGES)
        site_admin.invite_to_file(folder, name, sites / name / INVITE, replace=True)
    return folder


def _save(images: Examples, file: Path) -> None:
    with atomic.replacing(file, atomic.PUBLIC) as part, part.open("wb") as stream:
        np.savez(stream, x=images.inputs.numpy(), y=images.labels.numpy())


if __name__ == "__main__":
    stage(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
