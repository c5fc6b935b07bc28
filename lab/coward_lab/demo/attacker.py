"""The demo's attacker: an ordinary site that knows nothing of the defence, and poisons its training part-way."""

import argparse
import logging
import sys
from pathlib import Path

import torch

from coward.errors import CowardError
from coward.training.evaluation import evaluate
from coward_client import Federation, Round, connect
from coward_client.round import read_recipe
from coward_client.site import Site
from coward_client.trainer import Trainer
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.demo import plan
from coward_lab.triggers.base import Backdoor
from coward_lab.triggers.pixel import Pixel

log = logging.getLogger(__name__)


class Attacker(Trainer):
    def __init__(self, federation: Federation, site: Site, first_round: int) -> None:
        super().__init__(federation, site)
        self._first_round = first_round
        backdoor = Backdoor(Pixel(), plan.TARGET)
        self._attack = Vanilla(Stage(network=self.network, backdoor=backdoor, settings=plan.ATTACK_SETTINGS))

    def train(self, round: Round, generator: torch.Generator | None) -> float | None:
        if round.number < self._first_round:
            return super().train(round, generator)
        log.info("round %d: planting the backdoor", round.number)
        network, images = self.network, self.data.train
        recipe = read_recipe(round.config)
        broadcast = network.shared()
        self._attack.train(
            Turn(network=network, broadcast=broadcast, data=images, shard=images, recipe=recipe, generator=generator)
        )
        return evaluate(network, images).loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("invite", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--first-round", type=int, default=plan.ATTACK_FROM)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--heartbeat-file", type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    try:
        with connect(given.invite) as federation:
            site = Site(data=given.data, seed=given.seed, heartbeat_file=given.heartbeat_file)
            Attacker(federation, site, given.first_round).run()
    except CowardError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
