"""`coward join`: the ready-made trainer, which follows the server's recipe."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from coward.data import Images, Shard, has_test_split, load_images
from coward.errors import CowardError, InputError
from coward.network import Network
from coward.network.devices import resolve_device
from coward.recipe import Recipe
from coward.tasks.loading import Task, is_model_name, load_task, model_names, restore_task
from coward.training import train
from coward.training.evaluation import evaluate
from coward.training.sampling import training_seed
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
    evaluate: bool = True

    def __post_init__(self) -> None:
        """Finds what can be found wrong without the server."""
        resolve_device(self.device)
        if self.task is not None and not (is_model_name(self.task) and self.task in model_names()):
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
        self._held_out = _held_out(site, site.task or federation.task, task)
        log.info("joined as %s, with %d images on %s", federation.site, len(self.images), self.network.device)

    def run(self) -> None:
        """Until the federation ends."""
        alive = self._site.heartbeat_file
        for round in self._federation.rounds(self.network.model, on_notice=alive.touch if alive else None):
            found = evaluate(self.network, self._held_out) if self._held_out else None
            start = time.monotonic()
            loss = self.train(round, self._generator(round))
            trained = time.monotonic()
            if round.submit(num_examples=len(self.images), **(vars(found) if found else {})):
                log.info(
                    "round %d of %d: loss %.3f after %.1f s%s; sent %.1f MB in %.1f s",
                    *(round.number, round.rounds, loss, trained - start),
                    f"; held-out loss {found.loss:.3f}" if found else "",
                    *(self._federation.sent_bytes / 1e6, time.monotonic() - trained),
                )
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


def _held_out(site: Site, name: str, task: Task) -> Images | None:
    if not (site.evaluate and has_test_split(site.data, name)):
        return None
    try:
        return load_images(
            site.data, name=name, shape=task.input_shape, classes=task.classes, split="test", shard=site.shard
        )
    except CowardError as error:
        log.warning("no evaluation will be reported: %s", error)
        return None


def _task(federation: Federation, chosen: str | None) -> Task:
    """A module is imported only from the site's own `--task`, never on the server's word."""
    if chosen is None and ":" in federation.task:
        raise InputError(
            f"the federation trains {federation.task!r}, which is not built in; "
            "get that module from the operator, and name it with --task"
        )
    return restore_task(chosen or federation.task, federation.model, federation.input_shape, federation.classes)
