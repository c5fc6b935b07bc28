"""What the default defence costs, beside the training that it protects."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import NamedTuple

from benchmarks.figures import Figure, seconds
from benchmarks.rehearsal import SITES, defend, guarding, training_seconds
from coward.tasks import Task, load_task

TEN, THOUSAND = list("0123456789"), [*map(str, range(1000))]
WARM_UP, TIMED = 3, 2  # rounds: planting takes all of its steps from the fourth on


class _Seconds(NamedTuple):
    defending: float
    training: float
    cleaning: float


def models() -> Iterator[tuple[str, Task, int, int]]:
    """Each with its count of sites, and the `share` for `_coward`."""
    yield "`resnet8`", load_task("cifar10", "resnet8"), 10, 1
    yield "`resnet18`, 45 MB", load_task("cifar10", "resnet18"), 10, 1
    yield "`resnet18`, 1,000 classes", load_task("resnet18", classes=THOUSAND, image_size=[32, 32]), 10, 1
    yield "`resnet18` under LoRA", load_task("cifar10", "resnet18", tune="lora"), 5, 1
    yield "`mobilenet_v3_small`, 224 x 224", load_task("mobilenet_v3_small", classes=TEN), 10, 4


def beside_training() -> Iterator[Figure]:
    for name, task, sites, share in models():
        cost = _coward(task, sites, share)
        yield Figure(f"`coward`, {sites} sites: {name}", cost.defending, "their training", cost.training, most=0.1)
        yield Figure("Cleaning that model with no data", cost.cleaning, "their training", cost.training, most=1)


def beside_indicator() -> Iterator[Figure]:
    task = load_task("cifar10", "resnet8-quick")
    network, state = task.network(), task.first_state(0)
    theirs = defend(guarding("indicator", network), state, training_seconds(network, state)[1])
    yield Figure("`coward`, ten sites: `resnet8-quick`", _coward(task).defending, "`indicator`", theirs, most=0.1)


def _coward(task: Task, sites: int = len(SITES), share: int = 1) -> _Seconds:
    """Training is scaled up from one site, with a `share`-th of its images."""
    network = task.network()
    _, state = training_seconds(network, task.first_state(0), images=100 // share, epochs=1)
    if network.device.type == "cuda":  # which sets itself up for each size of batch
        training_seconds(network, state, images=500 // share)
    training, trained = training_seconds(network, state, images=500 // share)
    defence = guarding("coward", network)
    rounds = [defend(defence, state, trained, sites) for _ in range(WARM_UP + TIMED)]
    cleaning = seconds(partial(defence.clean, defence.plant(state)))
    return _Seconds(fmean(rounds[WARM_UP:]), sites * share * training, cleaning)
