"""Both profiles on the paper's ResNet-18, beside the same steps in plain eager float32 PyTorch."""

from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

import torch
from torch.nn import functional

from benchmarks.figures import Figure, NotMeasured, seconds
from benchmarks.rehearsal import KEY, SITES, defend, guarding, training_seconds
from coward.defence.registry import build_method
from coward.defences.paper_settings import PaperSettings
from coward.network import Network
from coward.network.devices import has_native_bfloat16
from coward.states import State
from coward.tasks import load_task
from coward.watermark.planting import BATCH_SIZE, distance_from

TASK, BESIDE = load_task("cifar10", "resnet18-paper"), "plain eager float32"


def on_processor() -> Iterator[Figure]:
    network = TASK.network("cpu")
    native = has_native_bfloat16(network.device)
    what = f"`coward-paper`, `resnet18-paper`, processor {'with' if native else 'without'} bfloat16"
    yield Figure(what, _ours("coward-paper", network, 1), BESIDE, _plain_paper(network), 1 / 1.5 if native else None)


def on_gpu() -> Iterator[Figure]:
    if not torch.cuda.is_available():
        raise NotMeasured("there is no CUDA device")
    with patch.object(Network, "_choose_fast_path"):
        plain = TASK.network("cuda")
        theirs = {"coward": _ours("coward", plain, 10), "coward-paper": median(_plain_paper(plain) for _ in range(3))}
        training = _training(plain)
    for name, eager in theirs.items():
        yield Figure(
            f"`{name}`, `resnet18-paper`, GPU", _ours(name, TASK.network("cuda"), 10), BESIDE, eager, most=0.25
        )
    yield Figure("A site's training, `resnet18-paper`, GPU", _training(TASK.network("cuda")), BESIDE, training)


def _training(network: Network) -> float:
    return median(training_seconds(network, TASK.first_state(0))[0] for _ in range(5))


def _ours(name: str, network: Network, rounds: int) -> float:
    """The median over the later half of `rounds`."""
    state, defence = TASK.first_state(0), guarding(name, network)
    _, trained = training_seconds(network, state, images=100, epochs=1)
    return median([defend(defence, state, trained) for _ in range(rounds)][rounds // 2 :])


def _plain_paper(network: Network) -> float:
    """The paper's planting and inspection, as its equations read. Only the planting set comes from Coward."""
    settings, planted = PaperSettings(), build_method("coward-paper", network, KEY, {}).planting_set
    assert planted is not None
    model, state, marked = TASK.model().to(network.device), TASK.first_state(0), planted.watermark()

    @torch.no_grad()
    def retention(state: State) -> float:
        model.eval().load_state_dict(state)
        return float((model(marked.images).argmax(dim=1) == marked.labels).float().mean())

    def round() -> None:
        model.train().load_state_dict(state)
        parameters = list(model.parameters())
        anchor = [parameter.detach().clone() for parameter in parameters]
        optimiser = torch.optim.SGD(parameters, lr=settings.rate, momentum=0.9, weight_decay=5e-4)
        for _ in range(settings.passes):
            for images, labels in zip(planted.images.split(BATCH_SIZE), planted.labels.split(BATCH_SIZE), strict=True):
                optimiser.zero_grad()
                loss = functional.cross_entropy(model(images), labels)
                (loss + settings.regularisation * distance_from(parameters, anchor)).backward()
                optimiser.step()
        broadcast = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
        for _ in ["the server's own", *SITES]:
            retention(broadcast)

    return seconds(round)
