"""`coward join`: the ready-made trainer, which follows the server's recipe."""

import logging
import math
import time
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from coward.data import Examples
from coward.io.wording import counted, describe_figures
from coward.network import Network
from coward.recipe import Recipe
from coward.training import class_weights, train
from coward.training.evaluation import Evaluation, evaluate
from coward.training.features import KeptFeatures
from coward.training.local import LocalTraining
from coward.training.prior import class_counts, with_own_prior
from coward.training.sampling import training_seed
from coward_client.ending import Ending
from coward_client.federation import Federation
from coward_client.round import Round, read_object, read_recipe
from coward_client.site import Site, read_data
from coward_proto import ALONE, MODELS, OWN, SHARED

log = logging.getLogger(__name__)


class Trainer:
    reports_local_models = True

    def __init__(self, federation: Federation, site: Site) -> None:
        self._federation, self._site, task = federation, site, site.build_task(federation)
        self.network: Network = task.network(site.device, at_site=True)
        self.data, self._noun = read_data(federation, site, task), task.kind.noun
        self._count, self._counts = self._counted()
        self._at_once, count = site.limits.at_once(self.network), len(self.data.train)
        self._measures = bool(site.evaluate and self.data.held_out)
        log.info("joined as %s, with %d %s on %s", federation.site, count, self._noun, self.network.device)
        figures = (
            "its loss, recall, accuracy and AUC on the held-out data" if self._measures else "no figure on its data"
        )
        shares = "each class's share of it unless training.class_prior is none, " if self._counts else ""
        log.info(
            "what leaves this machine in each round: %.1f MB of trained weights, the count %d, %sand %s",
            *(federation.model_bytes / 1e6, self._count, shares, figures),
        )
        if self._measures:
            log.info("and at the end: the same figures for each final model, and the count that they rest on")
        elif not self.data.held_out:
            untuned = ", and --save-own will not train it further" * bool(site.save_own)
            log.info("nothing is held out, so the model is not measured here%s; see --hold-out", untuned)

    def run(self) -> None:
        """Until the federation ends."""
        alive, model = self._site.heartbeat_file, self.network.model
        on_notice = alive.touch if alive else None
        on_end = self._end if self._measures or self._site.save_own else None
        for round in self._federation.rounds(model, class_counts=self._counts, on_notice=on_notice, on_end=on_end):
            found = self._evaluate(read_recipe(round.config)) if self._measures else None
            start = time.monotonic()
            loss = self.train(round, self._generator(round.number))
            trained = time.monotonic()
            if loss is not None and not math.isfinite(loss):
                log.warning("round %d: training diverged; the operator should lower training.rate", round.number)
            figures = {name: getattr(found, name) for name in ("loss", "recall", "metrics") if found}
            if round.submit(0 if loss is None else self._count, privacy=self._claim(), **figures) and loss is not None:
                log.info(
                    "round %d of %d: loss %.3f after %.1f s%s; sent %.1f MB in %.1f s",
                    *(round.number, round.rounds, loss, trained - start),
                    f"; held-out loss {found.loss:.3f}" if found else "",
                    *(self._federation.sent_bytes / 1e6, time.monotonic() - trained),
                )
        log.info("the federation has finished")

    def train(self, round: Round, generator: torch.Generator | None) -> float | None:
        """Returns the loss, or None if it sat the round out. The model carries the site's class mix already."""
        recipe = replace(self._site.limits.recipe(read_recipe(round.config)), class_prior="none")
        network, (data,) = self._cheapest(recipe, self.data.train)
        return train(network, data, recipe, rate=recipe.rate, generator=generator, at_once=self._at_once)

    def _counted(self) -> tuple[int, list[float] | None]:
        """What the site says of its training data: how many examples, and for a classifier how many of each class."""
        classes = len(self._federation.classes)
        counts = class_counts(self.data.train, classes) if self.network.classifies else []
        return len(self.data.train), list(counts) if len(counts) == classes and any(counts) else None

    def _weights(self, recipe: Recipe, network: Network) -> Tensor | None:
        return class_weights(recipe, self.data.train, network)

    def _claim(self) -> dict[str, float]:
        """Of privacy."""
        return {}

    def _end(self, ending: Ending) -> None:
        """Measures the final model as it is, adapts it to this site, and for `compare` trains another alone."""
        recipe = self._site.limits.recipe(read_recipe(read_object(ending.config_json, "training recipe")))
        compares = ending.compare and self._measures and self.reports_local_models
        found: dict[str, Evaluation | None] = {}
        if self.data.held_out:
            found[SHARED] = self._evaluate(recipe, final=True)
        if self._measures and (shared := found[SHARED]):
            ending.report(SHARED, shared)
        if not compares:
            ending.release()
        if compares or self._site.save_own:
            found[OWN] = self._adapt(ending, recipe)
        if compares:
            log.info("training alone too, as the operator has set compare")
            ending.collect(first=True)
            found[ALONE] = self._local(ending, recipe).run("training alone", keeps_start=False).figures
        for name in MODELS:
            if figures := found.get(name):
                shown = describe_figures(figures.metrics | {"loss": figures.loss}, figures.examples)
                log.info("%-6s on %d held-out %s: %s", name, figures.examples, self._noun, shown)
                if compares and name != SHARED:
                    ending.report(name, figures)

    def _adapt(self, ending: Ending, recipe: Recipe) -> Evaluation | None:
        ending.remove_mix()
        own = self._local(ending, recipe).run("adapting", keeps_start=True) if self.data.held_out else None
        if file := self._site.save_own:
            with with_own_prior(self.network, recipe, self.data.train):
                file = ending.save(file.expanduser())
            log.info(
                "saved this site's own model as %s, after %s", file, counted(own.epochs if own else 0, "more epoch")
            )
        return own.figures if own else None

    def _local(self, ending: Ending, recipe: Recipe) -> LocalTraining:
        parts = filter(None, (self.data.train, self.data.held_out, self.data.test))
        network, (data, held_out, *test) = self._cheapest(recipe, *parts)
        return LocalTraining(
            network=network,
            data=data,
            held_out=held_out,
            test=test[0] if test else None,
            recipe=recipe,
            rounds=max(1, ending.rounds),
            generator=self._generator(ending.round + 1),
            at_once=self._at_once,
        )

    def _evaluate(self, recipe: Recipe, *, final: bool = False) -> Evaluation:
        """The loss is weighted as in training, so that the best round is one that suits the recipe's aim."""
        held_out = (final and self.data.test) or self.data.held_out
        network, (data,) = self._cheapest(recipe, *filter(None, [held_out]))
        return evaluate(network, data, self._at_once, self._weights(recipe, network))

    def _cheapest(self, recipe: Recipe, *parts: Examples) -> tuple[Network, list[Examples]]:
        """Where the frozen layers would make the same of each input in every epoch, the head and their features."""
        spec = self._federation.spec
        if spec.tune != "head" or "local" in spec.details or recipe.augmentation != "none":
            return self.network, list(parts)
        return self._features.of(*parts)

    @cached_property
    def _features(self) -> KeptFeatures:
        return KeptFeatures(self.network, self._site.limits.feature_bytes(), self._at_once)

    def _generator(self, number: int) -> torch.Generator | None:
        seed = self._site.seed
        return None if seed is None else torch.Generator().manual_seed(training_seed(seed, number))
