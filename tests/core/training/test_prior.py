"""Each site keeps its class mix, and finding the bias that carries it."""

import pytest
import torch
from torch import nn

from coward.data import Examples
from coward.network import Network
from coward.recipe import Recipe
from coward.training import train
from coward.training.prior import federation_mix, offsets, shares_of, with_own_prior


class HeadFirst(nn.Module):
    """Its hidden layer has a row for each class too, and is declared last."""

    def __init__(self, after=lambda logits: logits, bias=True):
        super().__init__()
        self.head, self.hidden, self.after = nn.Linear(3, 3, bias=bias), nn.Linear(64, 3), after

    def forward(self, images):
        return self.after(self.head(self.hidden(images.flatten(1)).relu()))


def network(model):
    return Network(model, input_shape=(1, 8, 8), device="cpu")


@pytest.mark.parametrize("frozen", [None, "head", "hidden"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_forward_pass_finds_a_head_that_is_declared_first(frozen, mode):
    model = HeadFirst()
    frozen and model.get_submodule(frozen).requires_grad_(False)
    found = network(model)
    with mode():
        assert found.output_parameters() == ["head.weight", "head.bias"]
    assert [item.requires_grad for item in found.model.parameters()] == [p.requires_grad for p in model.parameters()]


@pytest.mark.parametrize(
    ("options", "bias"),
    [
        ({}, "head.bias"),
        ({"after": lambda logits: logits.log_softmax(1)}, "head.bias"),
        ({"after": lambda logits: logits / 10}, None),
        ({"bias": False}, None),
    ],
)
def test_only_a_bias_that_adds_to_the_logits_carries_a_mix(options, bias):
    assert network(HeadFirst(**options)).prior_bias == bias


def test_a_site_learns_its_mix_only_without_the_prior_and_measures_with_it():
    data = Examples(torch.zeros(300, 1, 8, 8), torch.tensor([0] * 240 + [1] * 30 + [2] * 30))

    def first_class(prior):
        trained, recipe = network(HeadFirst()), Recipe(class_prior=prior, epochs=80, batch_size=300)
        train(trained, data, recipe, rate=0.1)
        shared = float(trained.logits(data.inputs[:1]).softmax(1)[0, 0])
        with with_own_prior(trained, recipe, data):
            return shared, float(trained.logits(data.inputs[:1]).softmax(1)[0, 0])

    assert first_class("site") == pytest.approx((1 / 3, 0.8), abs=0.06)
    assert first_class("none") == pytest.approx((0.8, 0.8), abs=0.06)


def test_class_weights_are_not_applied_twice():
    shares = shares_of([79, 19])
    assert not offsets(shares, Recipe(class_weights="balanced")).any()
    assert offsets(shares, Recipe(class_weights=[1, 4])).abs().max() < 1e-9


def test_one_site_cannot_make_a_rare_class_common_and_a_class_that_one_site_alone_has_is_kept():
    assert federation_mix([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]]).tolist() == pytest.approx([0.6, 0.4])
    assert federation_mix([[0.97, 0.03]] * 3 + [[0, 1]])[1] < 0.12
    assert federation_mix([[0.5, 0.5, 0]] * 3 + [[0.3, 0.3, 0.4]])[2] > 0.05


def test_healing_gets_the_whole_rate_again_and_ends_as_the_schedule_does():
    recipe = Recipe(schedule="cosine", rate=1)
    rates = [recipe.rate_at(20 + number, 20, healing=5 - number) for number in range(1, 5)]
    assert rates == pytest.approx([1, 0.775, 0.325, 0.1]) and recipe.rate_at(2, 20, healing=1) == recipe.rate_at(2, 20)
