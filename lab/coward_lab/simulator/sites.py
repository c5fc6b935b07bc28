"""One round's sites, as the round code sees them: trained here, one after another."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from coward.defence import Roster
from coward.network import Network
from coward.rounds import Returns
from coward.states import State, StateView
from coward.states.delta import compact, expand
from coward.training import train
from coward.training.sampling import choose_sites, training_seed
from coward_lab.attacks.stage import Turn
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.experiment import Experiment


class SimulatedSites:
    """Once the attack has begun, the first `attackers` sites take part in every round."""

    def __init__(self, environment: Environment, experiment: Experiment, number: int, healing: int = 0) -> None:
        self._environment, self._experiment, self._number = environment, experiment, number
        self._rate = experiment.training.rate_at(number, experiment.rounds, healing)
        begun = experiment.attacked and number >= experiment.attack_from
        attackers = environment.sites[: experiment.attackers] if begun else []
        count = experiment.clients_per_round - len(attackers)
        others = choose_sites(environment.sites[len(attackers) :], count, seed=experiment.seed, number=number)
        self._present = {
            site for site, quirk in environment.quirks.items() if quirk.is_present(number, experiment.rounds)
        }
        self.chosen = [site for site in (*attackers, *sorted(others)) if site in self._present]
        self.poisoned = attackers if begun and environment.attack.attacks_in(number - experiment.attack_from) else []
        self._spent = environment.private_sites.keys() - self.poisoned if number > experiment.rounds else set()
        """Those that have no privacy budget left for the rounds of healing."""
        self.states: dict[str, State] = {}
        self.facts: dict[str, dict[str, Any]] = {}
        self.training_seconds = 0.0

    def exchange(self, broadcast: State) -> Iterator[tuple[str, StateView]]:
        network = self._environment.network
        for site in self.chosen:
            network.load(broadcast)
            start = time.perf_counter()
            labels = self.train(site, broadcast)
            self.training_seconds += time.perf_counter() - start
            self.states[site] = network.shared()
            if self._experiment.update_bits == 16:
                self.states[site] = expand(compact(self.states[site], broadcast), broadcast)
            self.facts[site] = {
                "poisoned": site in self.poisoned,
                "norm": network.schema.distance(self.states[site], broadcast),
                "classes": " ".join(map(str, labels.bincount(minlength=network.num_classes).tolist())),
            }
            yield site, self.states[site]

    def returns(self) -> Returns:
        quirks, is_late = self._environment.quirks, self._number >= self._experiment.rounds
        withdrawing = {site for site, quirk in quirks.items() if quirk.withdrawn and is_late}
        quarantined = withdrawing | {site for site, quirk in quirks.items() if quirk.quarantined}
        weights = {site: float(site not in self._spent) for site in self.states}
        return Returns(self.states, weights, quarantined, withdrawing, Roster(self._present - quarantined))

    def train(self, site: str, broadcast: State) -> Any:
        """Trains the network, in which `broadcast` is loaded. Returns the labels that it trained on."""
        environment, experiment, shard = self._environment, self._experiment, self._environment.shards[site]
        quirk = environment.quirks[site]
        shard = quirk.scanned(shard, early=self._number <= experiment.rounds // 2)
        seed = training_seed(environment.site_seed(site), self._number)
        torch.manual_seed(seed)  # for dropout
        generator = torch.Generator().manual_seed(seed)
        recipe = replace(experiment.training, rate=self._rate, head_factor=environment.head_factor)
        if site not in self.poisoned:
            recipe = replace(recipe, epochs=quirk.epochs * recipe.epochs)
            if site not in environment.private_sites:
                train(environment.network, shard, recipe, rate=recipe.rate, generator=generator)
            elif site not in self._spent:
                environment.private_sites[site].train(environment.network, shard, recipe, generator)
            if quirk.privacy_noise:
                _add_noise(environment.network, broadcast, quirk.privacy_noise, generator)
            return shard.labels
        slot = self.poisoned.index(site)
        turn = Turn(
            network=environment.network,
            broadcast=broadcast,
            data=environment.attackers_images(slot) if experiment.attacker.images else shard,
            shard=shard,
            recipe=recipe,
            generator=generator,
            slot=slot,
            number=self._number - experiment.attack_from,
        )
        environment.attack.train(turn)
        return (shard if environment.attack.keeps_shard else turn.data).labels


def _add_noise(network: Network, broadcast: State, share: float, generator: torch.Generator) -> None:
    parameters = network.trainable()
    deviation = share * network.schema.distance(network.shared(), broadcast) / sum(map(torch.numel, parameters)) ** 0.5
    for parameter in parameters:
        parameter.data += deviation * torch.randn(parameter.shape, generator=generator).to(parameter.device)
