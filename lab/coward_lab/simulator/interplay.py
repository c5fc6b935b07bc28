"""`study = "interplay"` (the paper's Table I): what a second backdoor does to a first, with no federation."""

from dataclasses import replace

import torch

from coward.states import State
from coward.training import accuracy
from coward_lab.attacks.stage import Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.scoring import attack_scores
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.federation import Report, Row

FIRST_IMAGES = 5000


def run_interplay(environment: Environment, state: State, report: Report) -> list[Row]:
    """Plants the first backdoor. Each round is then one attacker's training, or the same with no poison.

    The first backdoor is measured under the model's own statistics, and under those that it was planted with.
    """
    experiment, network, test = (
        environment.experiment,
        environment.network,
        environment.test[: 4 * (environment.experiment.test_images or 10**9)],
    )
    stage, generator = environment.attack.stage, torch.manual_seed(experiment.seed)
    first = environment.make_backdoor(experiment.first_trigger, experiment.first_target, {})
    images = environment.train[:FIRST_IMAGES].to(network.device)
    turn = Turn(
        network=network, broadcast=state, data=images, shard=images, recipe=experiment.training, generator=generator
    )
    network.load(state)
    Vanilla(replace(stage, backdoor=first)).train(turn)
    statistics = network.running_statistics(network.shared())

    second = (
        environment.attack
        if experiment.attacked
        else Vanilla(replace(stage, settings=replace(stage.settings, poisoned_share=0)))
    )
    curve = []
    for number in range(experiment.rounds + 1):
        if number:
            second.train(
                replace(turn, broadcast=network.shared(), data=environment.attackers_images(0), number=number - 1)
            )
        state = network.shared()
        row: Row = {
            "round": number,
            "accuracy": accuracy(network, test),
            **attack_scores(network, test, second.goals()),
        }
        row["first_success"] = attack_scores(network, test, [first])["attack_success"]
        network.load(state | statistics)
        row["first_success_switched"] = attack_scores(network, test, [first])["attack_success"]
        network.load(state)
        curve.append(row)
        report(row)
    return curve
