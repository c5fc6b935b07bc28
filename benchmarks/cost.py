"""What the default defence costs, beside the training that it protects."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.figures import Figure
from benchmarks.rehearsal import SITES, defend, guarding, training_seconds
from coward.tasks import Task, load_task

TEN = list("0123456789")
WARM_UP, TIMED = 3, 2  # rounds: planting takes all of its steps from the fourth on


def beside_training() -> Iterator[Figure]:
    for name, task, share in (
        ("`resnet8`", load_task("cifar10", "resnet8"), 1),
        ("`resnet18`, 45 MB", load_task("cifar10", "resnet18"), 1),
        ("`resnet18`, 1,000 classes", load_task("resnet18", classes=[*map(str, range(1000))], image_size=[32, 32]), 1),
        ("`mobilenet_v3_small`, 224 x 224", load_task("mobilenet_v3_small", classes=TEN), 4),
    ):
        defending, training = _coward(task, share)
        yield Figure(f"`coward`, ten sites: {name}", defending, "their training", training, most=1)


def beside_indicator() -> Iterator[Figure]:
    task = load_task("cifar10", "resnet8-quick")
    network, state = task.network(), task.first_state(0)
    theirs = defend(guarding("indicator", network), state, training_seconds(network, state)[1])
    yield Figure("`coward`, ten sites: `resnet8-quick`", _coward(task)[0], "`indicator`", theirs, most=0.1)


def _coward(task: Task, share: int = 1) -> tuple[float, float]:
    """Seconds of defence, and of training. The latter is scaled up from one site, with a `share`-th of its images."""
    network = task.network()
    _, state = training_seconds(network, task.first_state(0), images=100 // share, epochs=1)
    training, trained = training_seconds(network, state, images=500 // share)
    defence = guarding("coward", network)
    rounds = [defend(defence, state, trained) for _ in range(WARM_UP + TIMED)]
    return fmean(rounds[WARM_UP:]), len(SITES) * share * training
