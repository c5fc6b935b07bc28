"""A simulated federation: runs rounds, keeps their record, and can be saved and continued."""

import json
import time
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from coward.data import Examples
from coward.defence import Defence
from coward.errors import CowardError
from coward.rounds import RoundResult, run_round
from coward.states import State, nest, snapshot, storage, unnest
from coward.training import accuracy
from coward_lab.scoring import attack_scores
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.probe import probe
from coward_lab.simulator.sites import SimulatedSites

Row = dict[str, Any]
Report = Callable[[Row], object]

CHECKPOINT_SECONDS = 20


class Federation:
    def __init__(self, environment: Environment, state: State) -> None:
        experiment, method = environment.experiment, environment.method
        self._environment, self._experiment = environment, experiment
        self.defence = Defence(environment.network.schema, method, server_step=experiment.server_step)
        for network in (environment.network, *([method.network] if hasattr(method, "network") else [])):
            network.load(state)
        self.state = self.before_attack = self.defence.schema.conform(state)
        self.record: dict[str, Any] = {"curve": [], "updates": [], "confusions": {}, "seconds": {}}
        self._probed = None
        if experiment.probe:
            self._probed = method.planting_set or environment.make_method("coward-paper", {}).planting_set

    def run_until(
        self, last: int, checkpoint: Path, report: Report, *, healing_rounds: int = 0, saving: bool = True
    ) -> None:
        """Continues from `checkpoint` if it exists, and leaves one there if `saving`."""
        if checkpoint.exists():
            self._load(checkpoint)

        def is_due() -> bool:
            return len(self.record["curve"]) < last + (healing_rounds if self.defence.healing else 0)

        saved = time.monotonic()
        while is_due():
            report(self._round(len(self.record["curve"]) + 1))
            if saving and (not is_due() or time.monotonic() - saved > CHECKPOINT_SECONDS):
                self._save(checkpoint)
                saved = time.monotonic()

    def _round(self, number: int) -> Row:
        environment, start = self._environment, time.perf_counter()
        sites = SimulatedSites(environment, self._experiment, number, self.defence.healing)
        self.defence.plant(self.state)
        planting_seconds = time.perf_counter() - start
        statistics = unnest("secrets", self.defence.state_dict(models=False, sums=False)) if self._probed else {}
        result = run_round(self.defence, self.state, sites)
        self.state = result.state
        if number < self._experiment.attack_from:
            self.before_attack = self.state

        self._note_updates(number, sites, result, statistics)
        row: Row = {
            "round": number,
            **self._measure(number, sites),
            "watermark_strength": self.defence.watermark_strength,
        }
        row["flagged"] = [site for site, verdict in result.verdicts.items() if verdict.flagged]
        row["withdrawn"] = sorted(result.withdrawn)
        self.record["curve"].append(row)
        defending = planting_seconds + result.seconds["inspect"] + result.seconds["aggregate"]
        spent = {"training": sites.training_seconds, "defence": defending, "rounds": time.perf_counter() - start}
        self.record["seconds"] = {name: self.record["seconds"].get(name, 0) + more for name, more in spent.items()}
        return row

    def _note_updates(self, number: int, sites: SimulatedSites, result: RoundResult, statistics: State) -> None:
        self.record["confusions"] = {}
        for site, verdict in result.verdicts.items():
            row = {
                "round": number,
                "client": site,
                "flagged": verdict.flagged,
                "withdrawn": verdict.withdrawn,
                **sites.facts[site],
            }
            row |= {"calibrated": verdict.calibrated, "suspected_class": verdict.suspected_class}
            row |= {f"score_{signal}": score for signal, score in verdict.scores.items()}
            row |= {f"threshold_{signal}": limit for signal, limit in verdict.thresholds.items()}
            if leaning := verdict.leaning:
                row |= {"leaning": json.dumps(astuple(leaning))}
            if self._probed:
                row |= probe(self._environment.network, self._probed, sites.states[site], statistics)
                self.record["confusions"][site] = row.pop("confusion")
            self.record["updates"].append(row)

    def _measure(self, number: int, sites: SimulatedSites) -> dict[str, float]:
        """Rounds before the attack are shared by runs with other triggers, so they measure accuracy alone."""
        network, goals, test = self._environment.network, self._environment.attack.goals(), self._test_images(number)
        network.load(self.state)
        with self._environment.as_exported():
            found = {"accuracy": accuracy(network, test)}
            if number >= self._experiment.attack_from:
                found |= attack_scores(network, test, goals)
        if sites.poisoned:
            network.load(sites.states[sites.poisoned[0]])
            found["local_attack_success"] = attack_scores(network, test[:128], goals[:1])["attack_success"]
        return found

    def _test_images(self, number: int) -> Examples:
        """Each round takes the next `test_images`, so that a mean over rounds covers many."""
        test = self._environment.test
        count = min(len(test), self._experiment.test_images or len(test))
        start = number % (len(test) // count) * count
        return test[start : start + count]

    def _save(self, file: Path) -> None:
        tensors = nest("state", self.state) | nest("before", self.before_attack)
        tensors |= nest("defence", self.defence.state_dict())
        if len(self.record["curve"]) >= self._experiment.attack_from:
            tensors |= nest("attack", self._environment.attack.memory)
        storage.save(snapshot(tensors), file, metadata={"record": json.dumps(self.record)})

    def _load(self, file: Path) -> None:
        try:
            tensors = load_file(file)
            with safe_open(file, "pt") as opened:
                self.record = json.loads(opened.metadata()["record"])
        except SafetensorError as error:
            raise CowardError(f"the checkpoint {file} is damaged; remove it to start that run again") from error
        conform = self.defence.schema.conform
        self.state, self.before_attack = (conform(snapshot(unnest(name, tensors))) for name in ("state", "before"))
        self.defence.load_state_dict(unnest("defence", tensors))
        self._environment.attack.memory |= snapshot(unnest("attack", tensors))
