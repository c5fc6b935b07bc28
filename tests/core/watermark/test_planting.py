"""The default watermark, in a model that has something to lose."""

import torch

from coward import Coward
from coward.data import load_images
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import accuracy, train
from coward.watermark.subspace import disturbance, project


def test_a_projected_step_spares_the_inputs_that_the_task_uses():
    rows, weights, gradient = 10 * torch.eye(40)[:4], torch.randn(6, 40), torch.randn(6, 40)
    step = project(gradient, rows)
    torch.testing.assert_close(step[:, 4:], gradient[:, 4:])
    assert disturbance([weights + step], [weights], [rows]) < disturbance([weights + gradient], [weights], [rows]) / 100


def test_the_watermark_takes_in_a_trained_model_and_never_costs_its_accuracy():
    task = load_task("digits", "cnn-gn")
    images = load_images(None, name="digits", shape=task.input_shape, classes=task.classes).sample(1000, 0)
    network, shards = task.network("cpu"), [images[start : start + 200] for start in range(0, 1000, 200)]
    train(network, images, Recipe(epochs=6), rate=0.03)
    guard = Coward(network.model, input_shape=task.input_shape, num_classes=10, key=bytes(16), device="cpu")
    state = network.state()

    def measured(state):
        network.load(state)
        return accuracy(network, images)

    def trained(shard):
        network.load(broadcast)
        train(network, shard, Recipe(epochs=1), rate=0.03)
        return network.state()

    for _ in range(8):
        broadcast = guard.plant(state)
        assert measured(broadcast) > max(0.9, measured(state) - 0.015)
        states = {str(number): trained(shard) for number, shard in enumerate(shards)}
        state = guard.aggregate(states, guard.inspect(states))
    assert guard.watermark_strength > 0.8
