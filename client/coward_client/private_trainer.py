"""`coward join --epsilon`: all that leaves the site and comes from its training data has passed through noise."""

import logging
from functools import partial

import torch
from torch import Tensor

from coward.network import Network
from coward.privacy.budget import Budget
from coward.privacy.training import check_private, noisy_counts, train_privately
from coward.recipe import Recipe
from coward.training import class_weights
from coward_client.account import Account
from coward_client.federation import Federation
from coward_client.round import Round, read_recipe
from coward_client.site import Site
from coward_client.state import privacy_file
from coward_client.trainer import Trainer

log = logging.getLogger(__name__)


class PrivateTrainer(Trainer):
    reports_local_models = False  # they are trained with no noise

    def __init__(self, federation: Federation, site: Site, budget: Budget) -> None:
        self._account = Account(privacy_file(federation.invite), budget)
        super().__init__(federation, site)
        log.info(
            "privacy: ε %.2f of %g is spent, at δ %g, as %s records; the count and the shares are noisy; held-out "
            "figures are not covered, and --no-evaluate withholds them",
            *(self._claim()["epsilon"], budget.epsilon, budget.delta, self._account.file),
        )

    def train(self, round: Round, generator: torch.Generator | None) -> float | None:
        """No `generator` has a part in it: whoever knew its seed could take the noise off."""
        recipe, left = self._site.limits.recipe(read_recipe(round.config)), round.rounds - round.number + 1
        if not (self._count and (spending := self._account.spend(recipe, self._count, left))):
            log.warning("round %d: the privacy budget is spent, so this site no longer trains", round.number)
            return None
        network, (data,) = self._cheapest(recipe, self.data.train)
        return train_privately(
            network,
            data,
            recipe,
            spending,
            examples=self._count,
            rounds=max(1, round.rounds),
            weights=self._weights(recipe, network),
            at_once=self._at_once,
        )

    def _counted(self) -> tuple[int, list[float] | None]:
        check_private(self.network, self.data.train)
        classes = len(super()._counted()[1] or ())
        draw = partial(noisy_counts, self.data.train, classes)
        counts = self._account.counts(self._federation.study, max(1, classes), draw)
        return (max(1, round(sum(counts))), counts if classes else None) if counts else (0, None)

    def _weights(self, recipe: Recipe, network: Network) -> Tensor | None:
        return class_weights(recipe, self.data.train, network, self._counts or [])

    def _claim(self) -> dict[str, float]:
        return self._account.claim()
