"""Starts `coward` processes quickly, by forking them from one that has already loaded torch."""

import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["torch", "torch._dynamo", "rig.tasks"])


class Command:
    """A real process. `prepare` is called in it first, to set a limit or a trap."""

    def __init__(self, log, *arguments, prepare=None, environment=None):
        self.log = log
        log.touch()
        self._process = _context.Process(target=_run, args=(log, list(map(str, arguments)), prepare, environment or {}))
        self._process.start()
        self.pid = self._process.pid

    @property
    def status(self):
        return self._process.exitcode

    def output(self):
        return self.log.read_text()

    def wait(self, seconds=180):
        self._process.join(seconds)
        assert self.status is not None, f"still running:\n{self.output()}"
        assert "Traceback" not in self.output(), self.output()
        return self.status

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()
        self._process.join()


def _run(log, arguments, prepare, environment):
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.update(environment)
    sys.argv = ["coward", *arguments]
    if prepare:
        prepare()

    from coward_cli.main import main

    main()
