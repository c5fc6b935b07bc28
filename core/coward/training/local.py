"""Training at one site alone, for as long as its held-out data say that it helps.

From the final model that gives the site's own model. From the first one it gives what the site could have had alone.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from coward.data import Examples
from coward.io.progress import bar
from coward.network import Network
from coward.recipe import Recipe
from coward.training import class_weights, train
from coward.training.evaluation import Evaluation, Outputs, figures_of, outputs_on
from coward.training.prior import with_own_prior

FOLDS = 5
PATIENCE = 2  # stops in a row with no lower loss


@dataclass(frozen=True)
class Local:
    epochs: int
    """Of training, in the model that was chosen."""
    figures: Evaluation | None
    """From examples that had no say in the choice."""


@dataclass
class _Choice:
    """The stop with the lowest loss so far, and what that model made of the examples that are to measure it."""

    loss: float = math.inf
    misses: int = 0
    outputs: Sequence[Outputs] = field(default_factory=list)

    def offer(self, loss: float, outputs: Sequence[Outputs]) -> bool:
        if is_taken := self.misses < PATIENCE and (loss < self.loss or not self.outputs):
            self.loss, self.outputs, self.misses = loss, outputs, 0
        else:
            self.misses += 1
        return is_taken


@dataclass(frozen=True, kw_only=True)
class LocalTraining:
    network: Network
    data: Examples
    held_out: Examples
    test: Examples | None = None
    """A second held-out part. With none, each fifth of `held_out` measures the choice that the other four make."""
    recipe: Recipe
    rounds: int
    """It trains for no more epochs than this many rounds have."""
    generator: torch.Generator | None = None
    at_once: int = sys.maxsize

    def run(self, what: str, *, keeps_start: bool) -> Local:
        """Trains the loaded state, which is free of any class mix, and leaves the chosen one loaded, still free of it.

        The stops are after 1, 2, 4, ... epochs, and before any if it `keeps_start`.
        """
        most = self.rounds * self.recipe.epochs
        stops = sorted({*[0] * keeps_start, *(2**power for power in range(most.bit_length())), most})
        count = 1 if self.test else min(FOLDS, len(self.held_out))
        folds = [self.held_out[place::count] for place in range(count)]
        whole, by_fold = _Choice(), [_Choice() for _ in folds] if count > 1 else []
        done, chosen, state = 0, 0, {}
        with bar(what, most) as reached:
            for stop in stops:
                while done < stop:
                    done += self._train(done, stop)
                    reached(done)
                outputs = [self._outputs(fold) for fold in folds]
                losses = [sum(item.summed_loss for item in fold) for fold in outputs]
                for choice, own, measured in zip(by_fold, losses, outputs, strict=False):
                    choice.offer(sum(losses) - own, measured)
                if whole.offer(sum(losses), outputs[0]):
                    chosen, state = stop, self.network.shared()
                if all(choice.misses >= PATIENCE for choice in (whole, *by_fold)):
                    break
        self.network.load(state)
        apart = self._outputs(self.test) if self.test else [item for choice in by_fold for item in choice.outputs]
        return Local(chosen, figures_of(apart) if apart else None)

    def _train(self, done: int, stop: int) -> int:
        """At most a round's epochs, as in the federation. Returns how many."""
        recipe = replace(self.recipe, epochs=min(self.recipe.epochs, stop - done))
        rate = recipe.rate_at(done // self.recipe.epochs + 1, self.rounds)
        train(self.network, self.data, recipe, rate=rate, generator=self.generator, at_once=self.at_once)
        return recipe.epochs

    def _outputs(self, examples: Examples) -> list[Outputs]:
        weights = class_weights(self.recipe, self.data, self.network)
        with with_own_prior(self.network, self.recipe, self.data):
            return outputs_on(self.network, examples, self.at_once, weights)
