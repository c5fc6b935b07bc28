"""The model that a run starts from. Runs share it through the user's cache."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from safetensors.torch import load_file

from coward.data.official import cache_folder
from coward.defence import Method
from coward.recipe import Recipe
from coward.states import State, snapshot, storage
from coward.training import train
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.experiment import tag
from coward_lab.simulator.federation import Federation

log = logging.getLogger(__name__)

WARM_RATE = 0.06
_FEDERATED = ("training", "alpha", "clients", "clients_per_round", "variety", "server_step", "warm_rounds")


@contextmanager
def claimed(file: Path) -> Iterator[Path]:
    """One process makes a shared file, while others wait for it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        yield file


def warm_state(environment: Environment) -> State:
    """`warm_epochs` of central training, then `warm_rounds` with neither attack nor defence."""
    experiment, table = environment.experiment, environment.experiment.table()
    state = environment.first_state
    origin = [
        environment.fingerprint,
        environment.network.device,
        _recipe(environment),
        experiment.warm_epochs,
        experiment.threads,
    ]
    if experiment.warm_epochs:
        with claimed(cache_folder() / "warm" / f"{tag(origin)}.safetensors") as file:
            if not file.exists():
                storage.save(_centrally(environment, state), file)
            state = environment.network.schema.conform(snapshot(load_file(file)))
    if rounds := experiment.warm_rounds:
        plain: dict[str, Any] = {"attack": "none", "probe": False, "test_images": 10, "update_bits": None}
        calm = replace(experiment, rounds=rounds, attack_from=rounds + 1, **plain)
        federation = Federation(environment, calm, Method(), state)
        with claimed(
            cache_folder() / "warm" / f"{tag(origin, [table.get(key) for key in _FEDERATED])}.safetensors"
        ) as file:
            federation.run_until(rounds, file, lambda row: log.info("warm-up round %d of %d", row["round"], rounds))
        state = federation.state
    return state


def _recipe(environment: Environment) -> Recipe:
    return Recipe(
        epochs=1, rate=WARM_RATE, schedule="cosine", augmentation=environment.experiment.training.augmentation
    )


def _centrally(environment: Environment, state: State) -> State:
    experiment, network = environment.experiment, environment.network
    recipe = _recipe(environment)
    generator, images = torch.manual_seed(experiment.seed), environment.train.to(network.device)
    network.load(state)
    for number in range(1, experiment.warm_epochs + 1):
        loss = train(network, images, recipe, rate=recipe.rate_at(number, experiment.warm_epochs), generator=generator)
        log.info("warm-up epoch %d of %d: loss %.3f", number, experiment.warm_epochs, loss)
    return network.state()
