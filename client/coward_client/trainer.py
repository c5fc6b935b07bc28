"""`coward join`: the ready-made trainer, which follows the server's recipe."""

import logging
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from coward.data import Examples, Shard, has_test_split
from coward.data.examples import Stored
from coward.errors import CowardError, InputError
from coward.inputs.survey import survey
from coward.io.wording import describe_figures
from coward.network import Network
from coward.network.devices import resolve_device
from coward.tasks.building import import_task
from coward.training import train
from coward.training.evaluation import evaluate
from coward.training.prior import class_counts
from coward.training.sampling import training_seed
from coward_client.federation import Federation, Round, read_recipe
from coward_client.limits import Limits

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Site:
    """What a site brings, beside its invite."""

    data: Path | None = None
    shard: Shard = Shard()  # noqa: RUF009 - it is frozen
    task: str | None = None
    device: str = "auto"
    seed: int | None = None
    heartbeat_file: Path | None = None
    evaluate: bool = True
    limits: Limits = Limits()  # noqa: RUF009
    workers: int = 0

    def __post_init__(self) -> None:
        """Finds what can be found wrong without the server."""
        resolve_device(self.device)
        if self.task is not None and ":" in self.task:
            import_task(self.task)
        if self.heartbeat_file is not None:
            self.heartbeat_file.touch()


class Trainer:
    def __init__(self, federation: Federation, site: Site) -> None:
        self._federation = federation
        self._site = site
        if site.task not in (None, federation.task) and ":" not in str(site.task):
            raise InputError(f"the federation trains {federation.task}, not {site.task}; leave out --task")
        self._task = federation.build_task(site.task)
        self.network: Network = self._task.network(site.device, at_site=True)
        try:
            self.data = self._read("train")
        except InputError:
            raise
        except CowardError as error:
            raise CowardError(f"{error}; name a folder or file of your own with --data") from error
        self._held_out = self._read_held_out()
        counts = class_counts(self.data, len(federation.classes)) if self.network.classifies else []
        self._counts = counts if len(counts) == len(federation.classes) and any(counts) else None
        self._at_once = site.limits.at_once(self.network)
        log.info(
            "joined as %s, with %d %s on %s", federation.site, len(self.data), self._task.kind.noun, self.network.device
        )
        figures = (
            "its loss, recall, accuracy and AUC on the held-out data" if self._held_out else "no figure on its data"
        )
        shares = "each class's share of it unless training.class_prior is none, " if self._counts else ""
        log.info(
            "what leaves this machine in each round: %.1f MB of trained weights, the count %d, %sand %s",
            *(federation.model_bytes / 1e6, len(self.data), shares, figures),
        )

    def run(self) -> None:
        """Until the federation ends."""
        alive = self._site.heartbeat_file
        on_notice = alive.touch if alive else None
        for round in self._federation.rounds(self.network.model, class_counts=self._counts, on_notice=on_notice):
            found = evaluate(self.network, self._held_out, self._at_once) if self._held_out else None
            start = time.monotonic()
            loss = self.train(round, self._generator(round))
            trained = time.monotonic()
            if not math.isfinite(loss):
                log.warning("round %d: training diverged; the operator should lower training.rate", round.number)
            if round.submit(num_examples=len(self.data), **(vars(found) if found else {})):
                log.info(
                    "round %d of %d: loss %.3f after %.1f s%s; sent %.1f MB in %.1f s",
                    *(round.number, round.rounds, loss, trained - start),
                    f"; held-out loss {found.loss:.3f}" if found else "",
                    *(self._federation.sent_bytes / 1e6, time.monotonic() - trained),
                )
        log.info("the federation has finished")

    def report_on(self, file: Path) -> None:
        """The saved model's own figures. They stay on this machine."""
        if self._held_out:
            found = evaluate(self.network, self._held_out, self._at_once)
            log.info("%s, on the held-out data: %s", file, describe_figures(found.metrics | {"loss": found.loss}))

    def train(self, round: Round, generator: torch.Generator | None) -> float:
        """The model carries the site's class mix already, where the recipe asks for that."""
        recipe = replace(self._site.limits.recipe(read_recipe(round.config)), class_prior="none")
        return train(self.network, self.data, recipe, rate=recipe.rate, generator=generator, at_once=self._at_once)

    def _generator(self, round: Round) -> torch.Generator | None:
        seed = self._site.seed
        return None if seed is None else torch.Generator().manual_seed(training_seed(seed, round.number))

    def _read(self, split: str) -> Examples:
        reading = self._task.read(self._site.data, split=split, shard=self._site.shard)
        for line in survey(reading, self._task.kind, self._task.classes):
            log.info("%s%s", "" if split == "train" else "held out: ", line)
        data = reading.examples
        return (
            replace(data, inputs=replace(data.inputs, workers=self._site.workers))
            if isinstance(data.inputs, Stored)
            else data
        )

    def _read_held_out(self) -> Examples | None:
        if not (self._site.evaluate and has_test_split(self._site.data, self._federation.task)):
            return None
        try:
            return self._read("validation")
        except CowardError as error:
            log.warning("no evaluation will be reported: %s", error)
            return None
