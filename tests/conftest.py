import logging
import os
import shutil
import signal
import sys
from collections import namedtuple
from contextlib import ExitStack

# For this process and all that it starts, before torch or gRPC reads them.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.path.dirname(__file__)}  # noqa: PTH120
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]

import hypothesis
import pytest
import torch

import coward_client  # noqa: F401 - sets gRPC's variables
from coward_cli.main import main
from rig import TESTS
from rig.federation import Rig

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
hypothesis.settings.load_profile("seeded")

Ran = namedtuple("Ran", "status out err")
LONG_TIMEOUT = 3600


def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.get_closest_marker, ("slow", "docker", "drill"))):
            item.add_marker(pytest.mark.timeout(LONG_TIMEOUT))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def federation(tmp_path_factory):
    """Makes federations, and ends whatever they started."""
    with ExitStack() as stack:
        yield lambda *task, **settings: stack.enter_context(Rig(tmp_path_factory.mktemp("rig"), *task, **settings))


@pytest.fixture
def coward(capsys, monkeypatch):
    """Runs a command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["coward", *map(str, arguments)])
        monkeypatch.setattr(logging, "basicConfig", lambda **options: None)
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as ended:
            main()
        signal.signal(signal.SIGTERM, handler)
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def stored(tmp_path):
    """What the first release wrote: a federation and its invites, a guard's state, and a simulation."""
    return shutil.copytree(TESTS / "fixtures" / "format-1", tmp_path / "stored")
