"""The mechanism is the one that the accountant is told of."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from opacus.accountants import RDPAccountant
from torch import nn

from coward.data.examples import Examples
from coward.errors import InputError
from coward.inputs.tensors import Tensors
from coward.network import Network
from coward.privacy.budget import Budget, Spending
from coward.privacy.training import CLIP, check_private, train_privately
from coward.recipe import Recipe

PLAIN = Recipe(rate=1, momentum=0, weight_decay=0, augmentation="none", class_prior="none")


def network_for(model):
    width = next(model.parameters()).shape[1]
    return Network(model, kind=Tensors(torch.randn(2, width)), device="cpu")


def summed(model, data, spending, seed=0, **options):
    """The noisy sum of one step's gradients."""
    network, chance = network_for(model), torch.Generator().manual_seed(seed)
    options |= {"uniform": lambda count: torch.rand(count, dtype=torch.float64, generator=chance)}
    train_privately(network, data, PLAIN, spending, examples=100, rounds=10**9, **options)
    before, after = (nn.utils.parameters_to_vector(item.parameters()).detach() for item in (model, network.model))
    return (before - after) * spending.rate * 100


@pytest.mark.parametrize("size", [1, 1e4, 1e30])
@pytest.mark.parametrize("at_once", [7, 1000])
def test_no_example_moves_a_step_by_more_than_the_clipping(size, at_once):
    model, inputs, labels = nn.Linear(6, 2), torch.randn(41, 6), torch.arange(41) % 2
    inputs[-1] *= size
    labels[-1] = model(inputs[-1]).argmin()
    quiet = Spending(1e-9, 1, 1)
    sums = [summed(model, Examples(inputs[:end], labels[:end]), quiet, at_once=at_once) for end in (40, 41)]
    moved = float((sums[0] - sums[1]).norm())
    assert moved <= 1.0001 * CLIP and (moved > 0.99 * CLIP or size != 1e4)


def test_the_noise_has_its_stated_size_even_if_no_example_is_drawn():
    model, data = nn.Linear(5000, 2), Examples(torch.zeros(2, 5000), torch.arange(2))
    noise = summed(model, data, Spending(3, 0.01, 1))
    assert float(noise.std()) == pytest.approx(3 * CLIP, rel=0.03) and abs(float(noise.mean())) < 0.1 * CLIP


def test_each_example_is_drawn_by_itself_at_the_stated_rate():
    model, data = nn.Linear(400, 2, bias=False), Examples(torch.eye(400), torch.zeros(400, dtype=torch.long))
    counts = torch.tensor(
        [(summed(model, data, Spending(1e-9, 0.25, 1), seed).abs() > 0.01).sum() / 2 for seed in range(60)]
    )
    assert float(counts.mean()) == pytest.approx(100, abs=3) and float(counts.std()) == pytest.approx(8.7, rel=0.25)


@settings(max_examples=15)
@given(
    st.sampled_from([0.2, 1, 8, 50]),
    st.lists(st.tuples(st.floats(0.01, 1), st.integers(1, 500), st.integers(1, 4)), min_size=1, max_size=4),
)
@pytest.mark.filterwarnings("ignore:Optimal order")
def test_no_sequence_of_recipes_overspends(epsilon, rounds):
    budget, accountant = Budget(epsilon), RDPAccountant()
    for rate, steps, left in rounds:
        history = [Spending(*item) for item in accountant.history]
        accountant.history += filter(None, [budget.plan(history, 1 / left, rate, steps)])
        assert accountant.get_epsilon(budget.delta) <= epsilon


class Centred(nn.Module):
    def forward(self, inputs):
        return inputs - inputs.mean(0)


def test_a_model_that_mixes_a_batch_by_its_own_code_is_refused():
    data = Examples(torch.randn(9, 6), torch.arange(9) % 2)
    check_private(network_for(nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.Linear(6, 2))), data)
    with pytest.raises(InputError, match="depends on the others in its batch"):
        check_private(network_for(nn.Sequential(nn.Linear(6, 6), Centred(), nn.Linear(6, 2))), data)
