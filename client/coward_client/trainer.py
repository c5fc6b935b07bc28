"""`coward join`: the ready-made trainer, which follows the server's recipe."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from coward.catalogue import DATA_SETS
from coward.chance import training_seed
from coward.data import Images, Shard, load_images
from coward.devices import resolve_device
from coward.errors import CowardError, InputError
from coward.network import Network
from coward.recipe import Recipe
from coward.tasks import Task, load_task
from coward.training import train
from coward_client.federation import Federation, Round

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

    def __post_init__(self) -> None:
        """Finds what can be found wrong without the server."""
        resolve_device(self.device)
        if self.task is not None:
            load_task(self.task)
        if self.heartbeat_file is not None:
            self.heartbeat_file.touch()


class Trainer:
    def __init__(self, federation: Federation, site: Site) -> None:
        self._federation = federation
        self._site = site
        task = _task(federation, site.task)
        self.network: Network = task.network(site.device)
        try:
            self.images: Images = load_images(
                site.data,
                name=site.task or federation.task,
                shape=task.input_shape,
                classes=task.classes,
                shard=site.shard,
            )
        except InputError:
            raise
        except CowardError as error:
            raise CowardError(f"{error}; name a folder or .npz file of images with --data") from error
        log.info("joined as %s, with %d images on %s", federation.site, len(self.images), self.network.device)

    def run(self) -> None:
        """Until the federation ends."""
        alive = self._site.heartbeat_file
        for round in self._federation.rounds(self.network.model, on_notice=alive.touch if alive else None):
            start = time.monotonic()
            loss = self.train(round, self._generator(round))
            trained = time.monotonic() - start
            if round.submit(num_examples=len(self.images)):
                log.info("round %d of %d: loss %.3f after %.1f s; sent", round.number, round.rounds, loss, trained)
        log.info("the federation has finished")

    def train(self, round: Round, generator: torch.Generator | None) -> float:
        try:
            recipe = Recipe.from_config(round.config)
        except InputError as error:
            raise CowardError(f"cannot follow the server's recipe: {error}") from None
        rate = recipe.rate_at(round.number, round.rounds)
        return train(self.network, self.images, recipe, rate=rate, generator=generator)

    def _generator(self, round: Round) -> torch.Generator | None:
        seed = self._site.seed
        return None if seed is None else torch.Generator().manual_seed(training_seed(seed, round.number))


def _task(federation: Federation, chosen: str | None) -> Task:
    """A module is imported only from the site's own `--task`, never on the server's word."""
    if chosen is None and federation.task not in DATA_SETS:
        raise InputError(
            f"the federation trains {federation.task!r}, which is not built in; "
            "get that module from the operator, and name it with --task"
        )
    name = chosen or federation.task
    task = load_task(name, federation.model if name in DATA_SETS else None)
    if task.input_shape != federation.input_shape:
        raise InputError(f"the task {name} takes images of shape {task.input_shape}, not {federation.input_shape}")
    if list(task.classes) != federation.classes:
        raise InputError(f"the task {name} does not have the federation's classes, in the federation's order")
    return task
