"""A site's training on generated images, and a defence's round over updates made from it."""

from functools import partial

import torch

from benchmarks.figures import seconds
from coward.data import Examples
from coward.defence import Defence
from coward.defence.registry import build_method
from coward.inputs.patterns import generate_images
from coward.keyed import Keyed
from coward.network import Network
from coward.recipe import Recipe
from coward.states import State
from coward.training import train

SITES, KEY = [f"site-{number}" for number in range(10)], bytes(32)


def guarding(name: str, network: Network) -> Defence:
    return Defence(network.schema, build_method(name, network, KEY, {}))


def training_seconds(network: Network, state: State, images: int = 500, epochs: int = 2) -> tuple[float, State]:
    """One site's, and the state that it ends with."""
    pixels, labels = generate_images(Keyed(b"a site's own data"), images, network.input_shape, 10)
    data = Examples((255 * pixels).byte(), labels % network.num_classes).to(network.device)
    network.load(state)
    recipe = Recipe(epochs=epochs)
    return seconds(partial(train, network, data, recipe, rate=recipe.rate)), network.state()


def defend(defence: Defence, state: State, trained: State, sites: int = len(SITES)) -> float:
    """Seconds to plant in `state` and inspect. A site's update is a random share of each weight's way to `trained`."""
    plant = seconds(partial(defence.plant, state))
    broadcast, moved = defence.broadcast or {}, [name for name in defence.schema.parameters if state[name].dim() > 1]
    states = {
        site: broadcast
        | {name: broadcast[name] + torch.rand_like(state[name]) * (trained[name] - state[name]) for name in moved}
        for site in SITES[:sites]
    }
    inspect = seconds(partial(defence.inspect, states))
    defence.close_round()
    return plant + inspect
