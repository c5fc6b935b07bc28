"""A model's frozen tensors, which a site gets once and keeps in its cache."""

import logging
import os
import re
from pathlib import Path

from filelock import FileLock

from coward.errors import CowardError
from coward.io import atomic
from coward.io.cache import cache_folder
from coward_client import transfers
from coward_client.link import Link
from coward_proto import federation_pb2 as pb
from coward_proto.tensors import layout_from_wire

log = logging.getLogger(__name__)


def _kept_in(name: str, otherwise: Path) -> Path:
    """A folder of the cache, unless that cannot be written, as in a read-only container."""
    try:
        (folder := cache_folder() / name).mkdir(0o700, parents=True, exist_ok=True)
    except OSError:
        return otherwise
    return folder if os.access(folder, os.W_OK) else otherwise


def base_file(link: Link, description: pb.Description, spool: Path) -> Path | None:
    if not (digest := description.base.digest):
        return None
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise CowardError("the server names its base by something that is no SHA-256")
    file = _kept_in("bases", spool) / f"{digest}.safetensors"
    with FileLock(file.with_suffix(".lock")):  # sites on one machine share the cache
        if not atomic.matches(file, digest):
            log.info("getting the model's frozen base, %.1f MB, this once", description.base.bytes / 1e6)
            transfers.fetch_base(link, digest, layout_from_wire(description.base_tensors), file.with_suffix(".part"))
            file.with_suffix(".part").replace(file)
    return file
