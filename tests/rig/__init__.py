"""What the tests are built from: a small task, real server processes, and sites of several kinds."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
PATIENCE = 180  # seconds; reached only when something is wrong

_given = set()


def free_address():
    """Below the range from which the system gives out ports, so no connection takes it before it is bound."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 6  # each has a range of its own
    while True:
        port = 20_000 + 2000 * worker + int.from_bytes(os.urandom(2)) % 2000
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return f"127.0.0.1:{port}"


def until(condition, seconds=PATIENCE, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(pause)
    return found


def program(name):
    """The path of a program from outside Python. Without it the test is skipped, except in CI."""
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not found:
        (pytest.fail if os.environ.get("COWARD_TEST_REQUIRE_PROGRAMS") else pytest.skip)(f"{name} is not installed")
    return found


def listening(address):
    host, port = address.split(":")
    with socket.socket() as trial:
        return trial.connect_ex((host, int(port))) == 0
