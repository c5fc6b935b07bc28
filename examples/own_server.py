"""The defence inside a server of your own: `python examples/own_server.py`. Here the sites are plain calls."""

import secrets

from coward import Coward
from coward.data import Shard, load_images
from coward.recipe import Recipe
from coward.states import State
from coward.tasks import load_task
from coward.training import accuracy, train

task = load_task("digits")
network = task.network("cpu")
source = {"name": "digits", "shape": task.input_shape, "classes": task.classes}
shards = {f"site-{number}": load_images(None, **source, shard=Shard.parse(f"{number}/5")) for number in range(1, 6)}


def ask_to_train(site: str, state: State) -> State:
    """Your own transport goes here."""
    network.load(state)
    train(network, shards[site], Recipe(batch_size=32), rate=0.03)
    return network.state()


guard = Coward(task.model(), input_shape=task.input_shape, num_classes=10, key=secrets.token_bytes(32))
state = task.model().state_dict()
for number in range(1, 9):
    broadcast = guard.plant(state)
    states = {site: ask_to_train(site, broadcast) for site in shards}
    verdicts = guard.inspect(states)
    state = guard.aggregate(states, verdicts)
    print(f"round {number}: {guard.condition}; flagged", [site for site in verdicts if verdicts[site].flagged])

network.load(guard.clean(state))
print(f"accuracy {accuracy(network, load_images(None, **source, split='test')):.3f}")
