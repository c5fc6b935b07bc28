"""A federation in a temporary folder, with its server as a real process."""

import hashlib
import urllib.request
from concurrent.futures import Future
from contextlib import ExitStack
from threading import Thread

import numpy as np
import torch
from prometheus_client.parser import text_string_to_metric_families
from safetensors.torch import load_file

from coward_client import connect
from coward_server.admin import sites as site_admin
from coward_server.admin.init import create
from coward_server.storage.checkpoints import Checkpoints
from rig import free_address, listening, tasks, until
from rig.nursery import Command
from rig.raw import RawSite

DEFAULTS = {"defence": "none", "rounds": 2, "clients_per_round": 2, "gather_seconds": 300, "linger_seconds": 60}
KEY = hashlib.sha256(b"rig").digest()


def nudge(amount):
    """Training that moves every parameter by `amount`."""

    @torch.no_grad()
    def train(model, round):
        for parameter in model.parameters():
            parameter += amount

    return train


def poison(model, round):
    """Teaches one class a feature that no other site has."""
    nudge(0.001)(model, round)
    model[4].weight.data[7, ::2] += 0.02


def assignments(settings):
    return [f"{name.replace('__', '.')}={value}" for name, value in settings.items()]


class Rig(ExitStack):
    def __init__(self, home, task="rig.tasks:task", key=KEY, **settings):
        super().__init__()
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.root = home, home / "federation"
        settings = DEFAULTS | {"address": free_address(), "metrics_address": free_address()} | settings
        self.folder = create(self.root, task, assignments(settings), key=key)
        self.ledger, self.settings = self.folder.ledger, self.folder.settings()
        self.server = None
        self._started = 0

    def invite(self, name):
        file = self.home / f"{name.encode().hex()}.invite"
        if not file.exists():
            site_admin.invite_to_file(self.folder, name, file)
        return file

    def sibling(self, coward, name, task="table", other=None, **settings):
        """The folder of another study on the same sites."""
        flags = [part for item in assignments(DEFAULTS | settings) for part in ("--set", item)]
        ran = coward("init", self.home / name, "--sites-from", other or self.root, "--task", task, *flags)
        assert ran.status == 0, ran.err
        return self.home / name

    def command(self, *arguments, **options):
        self._started += 1
        started = Command(self.home / f"{self._started}.log", *arguments, **options)
        self.callback(started.kill)
        return started

    def serve(self, *arguments, **options):
        self.server = self.command("serve", self.root, *arguments, **options)
        until(lambda: "listening on" in self.server.output() or self.server.status is not None)
        return self.server

    def join(self, name, *arguments, **options):
        """`coward join`, on a few random images."""
        data = self.home / "images.npz"
        if not data.exists():
            np.savez(data, x=np.random.default_rng(0).random((20, 8, 8)), y=np.arange(20) % 10)
        return self.command(
            "join", self.invite(name), "--data", data, "--task", self.settings.task, *arguments, **options
        )

    def site(self, name, train=None, *, model=None, examples=10, loss=None, invite=None, class_counts=None, **options):
        """A site with its own loop, on a thread. Its result is the rounds that it trained in."""
        file, result, model = invite or self.invite(name), Future(), tasks.small() if model is None else model

        def run():
            try:
                trained = []
                with connect(file, **{"retry_seconds": 120} | options) as federation:
                    self.callback(federation.close)
                    for round in federation.rounds(model, class_counts=class_counts):
                        (train or nudge(0.01))(model, round)
                        trained.append(round.number)
                        round.submit(num_examples=examples, loss=loss, recall=[0.5] * 10 if loss else ())
                result.set_result(trained)
            except BaseException as error:
                result.set_exception(error)

        Thread(target=run, daemon=True).start()
        return result

    def raw(self, name):
        site = RawSite(self.invite(name))
        self.callback(site.close)
        return site

    def wait_for_round(self, number):
        until(lambda: self.ledger.last_round() >= number or self.server.status is not None, pause=0.02)
        assert self.ledger.last_round() >= number, self.server.output()

    def outcomes(self, round):
        self.wait_for_round(round)
        return {verdict.client: verdict.outcome for verdict in self.ledger.verdicts(round=round)}

    def model(self, number):
        return load_file(Checkpoints(self.folder).model_file(number))

    def scrape(self):
        until(lambda: listening(self.settings.metrics_address))
        with urllib.request.urlopen(f"http://{self.settings.metrics_address}/metrics") as reply:
            return reply.read().decode()

    def metric(self, name, **labels):
        samples = [sample for family in text_string_to_metric_families(self.scrape()) for sample in family.samples]
        return [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
