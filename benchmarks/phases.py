"""Where the default defence's time goes, on the ResNet-18s of the `training` benchmark: python -m benchmarks.phases"""

import cProfile
from collections.abc import Callable
from typing import Any

from benchmarks.cost import WARM_UP, models
from benchmarks.rehearsal import defend, guarding, training_seconds
from coward.defences.coward.scoring import score_round
from coward.defences.coward.sketches import Sketcher
from coward.network import Network
from coward.network.changes import Changes
from coward.network.influence import influences
from coward.tasks import Task
from coward.watermark.subspace import Descent

PHASES: dict[str, list[Callable[..., Any]]] = {
    "Planting: gradients": [Network.gradients],
    "Planting: sparing the task": [Descent.__init__, Descent.aim, Descent.step],
    "Answers": [Network.logits.__wrapped__],  # type: ignore[attr-defined]
    "Loading states": [Network.load],
    "Changes and sketches": [Changes.__init__, Sketcher.__call__],
    "Tracing": [influences],
    "Whitening": [score_round],
}


def shares(task: Task, sites: int) -> list[float]:
    """Of one round's defence, for each phase."""
    network = task.network()
    _, state = training_seconds(network, task.first_state(0), images=100, epochs=1)
    _, trained = training_seconds(network, state, images=100, epochs=1)
    defence, profile = guarding("coward", network), cProfile.Profile()
    for _ in range(WARM_UP):
        defend(defence, state, trained, sites)
    whole = profile.runcall(defend, defence, state, trained, sites)
    spent = {entry.code: entry.totaltime for entry in profile.getstats()}
    return [sum(spent.get(step.__code__, 0) for step in steps) / whole for steps in PHASES.values()]


if __name__ == "__main__":
    print("| Model |", " | ".join(PHASES), "|\n" + "|---" * (len(PHASES) + 1) + "|")
    for name, task, sites, _ in models():
        if "resnet18" in name:
            print("|", name, "|", " | ".join(f"{share:.0%}" for share in shares(task, sites)), "|", flush=True)
