"""The model that a run starts from. Runs share it through the user's cache."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock
from safetensors.torch import load_file

from coward.data import Examples
from coward.io.cache import cache_folder
from coward.network import Network
from coward.recipe import Recipe
from coward.states import State, digest, nest, snapshot, storage, tensors_of, unnest
from coward.training import train
from coward_lab.simulator.environment import Environment, task_of
from coward_lab.simulator.experiment import tag
from coward_lab.simulator.muon import muon_epoch
from coward_lab.simulator.sites import SimulatedSites

log = logging.getLogger(__name__)

Epoch = Callable[[Network, Examples, Recipe, int, int, torch.Generator], float]

WARM_RATE = 0.06
ROUNDS_BETWEEN_SAVES = 10
PRETRAINING_IMAGES, PRETRAINING_EPOCHS = 20_000, 4
_FEDERATED = ("training", "alpha", "clients", "clients_per_round", "variety", "server_step", "warm_rounds")


@contextmanager
def claimed(file: Path) -> Iterator[Path]:
    """One process makes a shared file, while others wait for it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        yield file


def warm_state(environment: Environment) -> State:
    """Any pretraining, `warm_epochs` of central training, and then `warm_rounds` with neither attack nor defence."""
    experiment, table = environment.experiment, environment.experiment.table()
    state = _pretrained(environment, experiment.pretrain_on) if experiment.pretrain_on else environment.first_state
    origin = [
        environment.fingerprint,
        environment.network.device,
        _recipe(environment),
        experiment.warm_epochs,
        experiment.threads,
    ]
    by_muon = experiment.warm_optimiser == "muon"
    origin += filter(None, (experiment.pretrain_on, by_muon and "muon"))
    if experiment.warm_epochs:
        with claimed(cache_folder() / "warm" / f"{tag(origin)}.safetensors") as file:
            if not file.exists():
                environment.network.load(state)
                epochs, seed = experiment.warm_epochs, experiment.seed
                one_epoch = muon_epoch if by_muon else _sgd_epoch
                _centrally(environment.network, environment.train, _recipe(environment), one_epoch, epochs, seed, file)
            state = snapshot(load_file(file))
    if experiment.warm_rounds:
        federated = [table.get(key) for key in _FEDERATED], experiment.quirks
        with claimed(cache_folder() / "warm" / f"{tag(origin, *federated)}.safetensors") as file:
            if not file.exists():
                environment.network.load(state)
                _federated(environment, file)
            state = state | snapshot(load_file(file))
    return state


def _recipe(environment: Environment) -> Recipe:
    return Recipe(
        epochs=1, rate=WARM_RATE, schedule="cosine", augmentation=environment.experiment.training.augmentation
    )


def _pretrained(environment: Environment, name: str) -> State:
    """Like a published model: trained on another data set, the same for every seed, and given a fresh last layer."""
    task = task_of(replace(environment.experiment, tune=None))
    other = environment.other_images(name).sample(PRETRAINING_IMAGES, 0)
    state = task.first_state(0)
    with claimed(cache_folder() / "warm" / f"{digest({'x': other.inputs, **state})[:12]}.safetensors") as file:
        network = task.network(environment.experiment.device)
        if not file.exists():
            network.load(state)
            images = Examples(other.inputs, other.labels % len(task.classes))
            recipe = Recipe(epochs=1, rate=WARM_RATE, schedule="cosine")
            _centrally(network, images, recipe, _sgd_epoch, PRETRAINING_EPOCHS, 0, file)
    body = {
        name: tensor for name, tensor in snapshot(load_file(file)).items() if name not in network.output_parameters()
    }
    first = environment.first_state
    return {name: body.get(name.replace(".base_layer.", "."), tensor) for name, tensor in first.items()}


def _sgd_epoch(
    network: Network, images: Examples, recipe: Recipe, number: int, epochs: int, generator: torch.Generator
) -> float:
    return train(network, images, recipe, rate=recipe.rate_at(number, epochs), generator=generator)


def _centrally(
    network: Network, images: Examples, recipe: Recipe, one_epoch: Epoch, epochs: int, seed: int, file: Path
) -> None:
    """Trains the loaded state into `file`. A run that was stopped goes on after its last whole epoch."""
    images, generator, done = images.to(network.device), torch.manual_seed(seed), 0
    if (progress := file.with_suffix(".unfinished")).exists():
        saved = snapshot(load_file(progress))
        network.load(unnest("model", saved))
        generator.set_state(saved["generator"])
        done = int(saved["epochs"])
    for number in range(done + 1, epochs + 1):
        loss = one_epoch(network, images, recipe, number, epochs, generator)
        reached = {"generator": generator.get_state(), "epochs": torch.tensor(number)}
        storage.save(nest("model", network.state()) | reached, progress)
        log.info("warm-up epoch %d of %d: loss %.3f", number, epochs, loss)
    storage.save(network.state(), file)
    progress.unlink()


def _federated(environment: Environment, file: Path) -> None:
    """Plain averaging, from the loaded state into `file`. With nothing to inspect, updates stay on the device."""
    network, rounds, done = environment.network, environment.experiment.warm_rounds, 0
    calm = replace(environment.experiment, rounds=rounds, attack_from=rounds + 1, attack="none")
    if (progress := file.with_suffix(".unfinished")).exists():
        saved = snapshot(load_file(progress))
        network.load(unnest("model", saved))
        done = int(saved["rounds"])
    live = tensors_of(network.model)
    tensors = {live[name].data_ptr(): live[name] for name in network.schema.tensors}  # a tied one counts once
    weights = [tensor for tensor in tensors.values() if tensor.is_floating_point()]
    for number in range(done + 1, rounds + 1):
        sites, broadcast = SimulatedSites(environment, calm, number), network.shared()
        start, following = ([weight.clone() for weight in weights] for _ in range(2))
        for site in sites.chosen:
            sites.train(site, broadcast)
            update = torch._foreach_sub(weights, start)
            torch._foreach_add_(following, update, alpha=calm.server_step / len(sites.chosen))
            torch._foreach_copy_(weights, start)
        torch._foreach_copy_(weights, following)
        if number % ROUNDS_BETWEEN_SAVES == 0:
            storage.save(nest("model", network.shared()) | {"rounds": torch.tensor(number)}, progress)
        log.info("warm-up round %d of %d", number, rounds)
    storage.save(network.shared(), file)
    progress.unlink(missing_ok=True)
