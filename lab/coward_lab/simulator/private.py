"""A simulated site that trains as `coward join --epsilon` does. Its noise is seeded, so that a run can be repeated."""

from functools import partial

import torch

from coward.data import Examples
from coward.network import Network
from coward.privacy.budget import Budget
from coward.privacy.noise import Uniform
from coward.privacy.training import COUNTS_SHARE, noisy_counts, plan_round, train_privately
from coward.recipe import Recipe
from coward.training import class_weights
from coward.training.prior import shares_of, with_prior


class PrivateSite:
    def __init__(self, epsilon: float, data: Examples, classes: int, seed: int, rounds: int) -> None:
        self._budget, self._rounds = Budget(epsilon), rounds
        counting = self._budget.plan([], COUNTS_SHARE, 1, 1)
        assert counting
        self._history = [counting]
        self.counts = noisy_counts(data, classes, counting.noise, _uniform(torch.Generator().manual_seed(seed)))

    def train(self, network: Network, data: Examples, recipe: Recipe, generator: torch.Generator) -> None:
        examples = max(1, round(sum(self.counts)))
        spending = plan_round(self._budget, self._history, recipe, examples, self._rounds)
        assert spending
        weights = class_weights(recipe, data, network, self.counts)
        with with_prior(network, recipe, shares_of(self.counts)):
            train_privately(
                network,
                data,
                recipe,
                spending,
                examples=examples,
                rounds=self._rounds,
                weights=weights,
                uniform=_uniform(generator),
            )


def _uniform(generator: torch.Generator) -> Uniform:
    return partial(torch.rand, generator=generator, dtype=torch.float64)
