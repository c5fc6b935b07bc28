"""What the recipe's keys do to training, and the figures of an evaluation."""

import pytest
import torch
from sklearn import metrics
from torch import nn

from coward import InputError, Task
from coward.data import Examples
from coward.recipe import Recipe
from coward.training import logits_for, train
from coward.training.evaluation import evaluate
from coward.training.optimisers import make_optimiser

TASK = Task(
    lambda: nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3)), example=torch.zeros(1, 4), classes="abc"
)
DATA = Examples(
    torch.randn(200, 4, generator=torch.Generator().manual_seed(0)), torch.tensor([0] * 170 + [1] * 20 + [2] * 10)
)


def trained(at_once=1000, **keys):
    network = TASK.first_network(0)
    train(
        network, DATA, Recipe(epochs=10, **keys), rate=0.03, generator=torch.Generator().manual_seed(0), at_once=at_once
    )
    return network


def moved(network, name):
    return float((network.state()[name] - TASK.first_state(0)[name]).norm())


def test_fedprox_keeps_a_site_nearer_to_the_broadcast():
    assert moved(trained(proximal=2.0), "2.bias") < moved(trained(), "2.bias") / 2


@pytest.mark.parametrize("weights", ["balanced", [1, 8.5, 17], "1, 8.5, 17"])
def test_class_weights_let_rare_classes_count(weights):
    assert evaluate(trained(), DATA).recall[1:] == [0, 0]
    assert sum(evaluate(trained(class_weights=weights), DATA).recall[1:]) > 0.5


@pytest.mark.parametrize("weights", ["heavy", [1, -1, 1], [0, 0, 0], 3, [1, 2]])
def test_other_class_weights_are_refused(weights):
    with pytest.raises(InputError, match="class_weights"):
        trained(class_weights=weights)


def test_the_head_has_a_rate_of_its_own():
    network = trained(head_factor=0.0)
    assert moved(network, "2.weight") == 0 < moved(network, "0.weight")


def test_a_batch_taken_in_parts_gives_the_same_training():
    torch.testing.assert_close(trained(at_once=7).state(), trained().state(), atol=0.02, rtol=0)


def test_the_figures_are_scikit_learns():
    found, logits = evaluate(network := trained(class_weights="balanced"), DATA).metrics, logits_for(network, DATA)
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(DATA.labels, logits.argmax(dim=1))
    )
    expected = metrics.roc_auc_score(DATA.labels, logits.double().softmax(dim=1), multi_class="ovr")
    assert found["auc"] == pytest.approx(expected) and "auc" not in evaluate(network, DATA[:50]).metrics


def test_adalayer_steps_by_the_rate_and_keeps_the_gradients_shape():
    gradient = torch.tensor([[3.0, 0.1], [-0.5, 0.0]])
    for scale in (1e-3, 1e3):
        weight = nn.Parameter(torch.zeros(2, 2))
        weight.grad = scale * gradient
        make_optimiser([weight], Recipe(optimiser="adalayer"), 0.01).step()
        torch.testing.assert_close(weight.detach(), -0.01 * gradient / gradient.square().mean().sqrt())
