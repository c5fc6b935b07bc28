"""The default watermark, in a model that has something to lose."""

import pytest
import torch

from coward import Coward
from coward.data import load_images
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import accuracy, train
from coward.watermark.subspace import Descent


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_projected_steps_spare_the_inputs_that_the_task_uses_and_say_by_how_much(layout):
    rows, start, gradient = 10 * torch.eye(40)[:4], torch.randn(6, 10, 2, 2), torch.randn(6, 10, 2, 2)
    descent = Descent(weight := start.clone(memory_format=layout), rows, momentum=0.5)
    for _ in range(2):
        descent.aim(gradient)
        disturbance = descent.step(torch.tensor(1.0))
    moved, plain = (start - weight).flatten(1), 2.5 * gradient.flatten(1)
    torch.testing.assert_close(moved[:, 4:], plain[:, 4:])
    assert moved[:, :4].norm() < plain[:, :4].norm() / 100
    torch.testing.assert_close(disturbance, moved[:, :4].norm() / start.flatten(1)[:, :4].norm(), rtol=0.01, atol=0)
    descent.keep(0.2)
    torch.testing.assert_close((start - weight).flatten(1), 0.2 * moved)


def test_a_pretrained_body_under_a_fresh_head_is_planted_as_gently_as_a_trained_model():
    task = load_task("digits", "cnn-gn")
    images = load_images(None, name="digits", shape=task.input_shape, classes=task.classes).sample(1000, 0)
    network, random = task.network("cpu"), task.first_state(0)
    network.load(random)
    train(network, images, Recipe(epochs=12), rate=0.03)
    pretrained = network.state() | {name: random[name] / 100 for name in network.output_parameters()}

    def moved(state):
        guard = Coward(task.model(), input_shape=task.input_shape, num_classes=10, key=bytes(16), device="cpu")
        return network.schema.distance(guard.plant(state), state)

    assert moved(pretrained) < moved(random) / 3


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
