"""Records each step that a private site's optimiser takes, apart from the site's own account."""

import json
import os
import signal
from functools import partial

from torch.optim.optimizer import register_optimizer_step_post_hook

from rig import until


def watched(folder, dies_at=None, pauses_at=None):
    """A function that reads all steps so far, and the options for the command. A pause lasts until `go-on` exists."""
    (file := folder / "steps.jsonl").touch()
    options = {"prepare": partial(_watch, file, dies_at, pauses_at)}
    return lambda: [json.loads(line) for line in file.read_text().splitlines()], options


def _watch(file, dies_at, pauses_at):
    from coward_client import private_trainer

    train, in_force, taken = private_trainer.train_privately, [], []

    def training(network, data, recipe, spending, **options):
        in_force.append(spending)
        return train(network, data, recipe, spending, **options)

    def record(*_):
        taken.append(in_force[-1])
        with file.open("a") as stream:
            print(json.dumps({"noise": taken[-1].noise, "rate": taken[-1].rate}), file=stream)
        if len(taken) == dies_at:
            os.kill(os.getpid(), signal.SIGKILL)
        if len(taken) == pauses_at:
            until(file.with_name("go-on").exists)

    private_trainer.train_privately = training
    register_optimizer_step_post_hook(record)
