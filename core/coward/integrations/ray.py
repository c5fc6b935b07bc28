"""Reaching Ray, with its usage statistics off."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coward.errors import CowardError, needing


@contextmanager
def connected(address: str | None, *, cores: int | None = None) -> Iterator[Any]:
    """The `ray` module, joined to the cluster at `address`, or else to a new one on this machine's loopback."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray on loopback
    with needing("ray"):
        import ray

    local: dict[str, Any] = {} if address else {"num_cpus": cores, "include_dashboard": False}
    try:
        ray.init(address or "local", logging_level=logging.ERROR, **local)
    except (ConnectionError, ValueError) as error:
        raise CowardError(f"cannot reach Ray at {address or 'this machine'}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()
