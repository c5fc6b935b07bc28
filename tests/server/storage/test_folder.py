"""The folder's lock."""

import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from coward.errors import CowardError
from coward_server.storage.folder import Folder

HOLD = """
import sys
from coward_server.storage.folder import Folder
with Folder(sys.argv[1]).held():
    print(flush=True)
    sys.stdin.read()
"""


def test_it_excludes_the_first_releases_flock_both_ways(tmp_path):
    folder = Folder(tmp_path)
    with (tmp_path / "lock").open("a") as old:
        with folder.held(), pytest.raises(BlockingIOError):
            fcntl.flock(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert folder.is_held()
        with pytest.raises(CowardError, match="already running"), folder.held():
            pass


def test_a_killed_holder_leaves_it_free(tmp_path):
    folder = Folder(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert folder.is_held()
        holder.kill()
    assert not folder.is_held()
    with folder.held():
        assert folder.is_held()


def test_asking_makes_no_file(tmp_path):
    assert not Folder(tmp_path).is_held() and not list(tmp_path.iterdir())


@contextmanager
def bound_by_permissions():
    """Root may write anywhere, so it becomes nobody for a while."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_one_who_may_only_read_the_folder_is_told_the_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the folders above it are private
    folder = Folder(".")
    with folder.held():
        (tmp_path / "lock").chmod(0o444)
        tmp_path.chmod(0o555)
        with bound_by_permissions():
            assert folder.is_held()
    with bound_by_permissions():
        assert not folder.is_held()
