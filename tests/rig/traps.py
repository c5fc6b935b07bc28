"""Faults that a server process sets for itself before it starts."""

import itertools
import os
import resource
import signal
import time


def die_at_write(count):
    """SIGKILL at the `count`th point, from 0, in a round: at each sync of a file, and around each ledger write."""
    from coward.defence import Defence
    from coward.io import atomic
    from coward_server.storage.ledger import Ledger

    points = itertools.count()

    def point():
        if next(points) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(owner, name):
        original = getattr(owner, name)

        def trapped(*arguments, **options):
            point()
            result = original(*arguments, **options)
            point()
            return result

        setattr(owner, name, trapped)

    for owner, name in [(Ledger, "commit"), (Ledger, "set_open_round"), (atomic, "sync"), (Defence, "aggregate")]:
        around(owner, name)
    around(Defence, "plant")
    around(Defence, "judge")


def hold_deadline_for(site):
    """No deadline passes before this site's upload is in, however slow the machine."""
    from coward_server.rounds.uploads import RoundUploads

    def deadline(self):
        return self.due if site in self.uploads else max(self.due, time.monotonic() + 0.5)

    RoundUploads.deadline = property(deadline, lambda self, due: setattr(self, "due", due))


def limit_file_size(size):
    """Writes past `size` fail, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def limit_open_files(soft):
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
