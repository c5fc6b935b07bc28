"""Reaching Ray, with its usage statistics off."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from coward.errors import CowardError, needing

# Even with statistics off, a new cluster asks the clouds' metadata addresses where it runs. With a proxy that has no
# host, those requests fail before they connect.
_NO_HTTP = {"http_proxy": "http://", "no_proxy": ""}


@contextmanager
def connected(address: str | None, *, cores: int | None = None) -> Iterator[Any]:
    """The `ray` module, joined to the cluster at `address`, or else to a new one on this machine's loopback."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address is None:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray on loopback
    with needing("ray"):
        import ray

    try:
        ray.init(address, logging_level=logging.ERROR) if address else _start(ray, cores)
    except (ConnectionError, ValueError) as error:
        raise CowardError(f"cannot reach Ray at {address or 'this machine'}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _start(ray: Any, cores: int | None) -> None:
    usual = {name: os.environ.get(name, os.environ.get(name.upper(), "")) for name in _NO_HTTP}
    os.environ.update(_NO_HTTP)
    try:
        workers = {"env_vars": usual}
        ray.init("local", num_cpus=cores, include_dashboard=False, runtime_env=workers, logging_level=logging.ERROR)
    finally:
        os.environ.update(usual)
