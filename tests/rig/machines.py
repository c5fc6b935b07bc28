"""Separate machines, as network and mount namespaces joined by veth. They reach each other and nothing else."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig import program, until
from rig.programs import running

HOST = "fl.example.org"
_SERVER = "10.99.0.1"


class Machine:
    def __init__(self, stack, home):
        self.home, self._stack = home, stack
        home.mkdir()
        holder = stack.enter_context(running("unshare", "--net", "--mount", "sleep", "3600", log=home / "holder.log"))
        until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        self.pid = holder.pid
        (home / "hosts").write_text(f"127.0.0.1 localhost\n{_SERVER} {HOST}\n")
        self.run(f"ip link set lo up; mount --bind {home}/hosts /etc/hosts")

    def start(self, script):
        """Runs `script` in a shell there. It and all that it starts end with the test."""
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
        command = ["nsenter", f"--target={self.pid}", "--net", "--mount", "sh", "-ec", f"cd {self.home}\n{script}"]
        log, environment = self.home / "shell.log", os.environ | {"PATH": path}
        shell = self._stack.enter_context(running(*command, log=log, env=environment, start_new_session=True))
        self._stack.callback(lambda: shell.poll() is not None or os.killpg(shell.pid, 9))
        return shell

    def run(self, script, seconds=180):
        assert self.start(script).wait(seconds) == 0, self.output()

    def output(self):
        return (self.home / "shell.log").read_text()


class Machines(ExitStack):
    """A server, known to the others as `HOST`, and sites whose one interface is `wire`."""

    def __init__(self, home):
        super().__init__()
        program("ip")
        if os.geteuid() or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
            pytest.skip("making network namespaces needs root")
        self._home, self._sites = home, 0
        self.server = Machine(self, home / "server")
        self.server.run(f"ip link add name hub type bridge; ip addr add {_SERVER}/24 dev hub; ip link set hub up")

    def site(self, name):
        self._sites += 1
        site, port = Machine(self, self._home / name), f"port{self._sites}"
        self.server.run(f"ip link add name {port} type veth peer name wire netns {site.pid}")
        self.server.run(f"ip link set {port} master hub up")
        site.run(f"ip addr add 10.99.0.{self._sites + 1}/24 dev wire; ip link set wire up")
        return site
