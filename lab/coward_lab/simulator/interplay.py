"""`study = "interplay"` (the paper's Table I): what a second backdoor does to a first, with no federation."""

from dataclasses import replace

import torch

from coward.states import State
from coward.training import accuracy
from coward_lab.attacks.stage import Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.scoring import attack_scores
from coward_lab.simulator.federation import Report, Row
from coward_lab.simulator.world import World

FIRST_IMAGES = 5000


def run_interplay(world: World, state: State, report: Report) -> list[Row]:
    """Plants the first backdoor. Each round is then one attacker's training, or the same with no poison.

    The first backdoor is measured under the model's own statistics, and under those that it was planted with.
    """
    experiment, network, test = (
        world.experiment,
        world.network,
        world.test[: 4 * (world.experiment.test_images or 10**9)],
    )
    stage, generator = world.attack.stage, torch.manual_seed(experiment.seed)
    first = world.make_backdoor(experiment.first_trigger, experiment.first_target, {})
    images = world.train[:FIRST_IMAGES].to(network.device)
    turn = Turn(
        network=network, broadcast=state, data=images, shard=images, recipe=experiment.training, generator=generator
    )
    network.load(state)
    Vanilla(replace(stage, backdoor=first)).train(turn)
    statistics = network.running_statistics(network.state())

    second = (
        world.attack if experiment.attacked else Vanilla(replace(stage, effort=replace(stage.effort, poisoned_share=0)))
    )
    curve = []
    for number in range(experiment.rounds + 1):
        if number:
            second.train(replace(turn, broadcast=network.state(), data=world.attackers_images(0), number=number - 1))
        state = network.state()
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
