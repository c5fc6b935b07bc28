"""Recovering a trigger from one update: the small patch that moves the site's model, and not the broadcast."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from coward.network import Network
from coward.states import StateView

AREA, CARRIERS, CANDIDATES, STEPS = 0.02, 4, 10, 30


@dataclass(frozen=True)
class Recovered:
    suspected_class: int
    lead: float
    """How many times the runner-up's gain this class's is. Near 1, no class stands out."""
    image: Tensor
    """The trigger on a grey ground."""


def recover_trigger(network: Network, state: StateView, broadcast: StateView) -> Recovered:
    """For each class, a masked pattern is fitted to raise its logit more in `state` than in `broadcast`."""
    reference, generator = copy.deepcopy(network), torch.Generator().manual_seed(0)
    reference.load(broadcast)
    network.load({**state, **network.running_statistics(broadcast)})
    classes = _candidates(network, state, broadcast).to(network.device)
    channels, height, width = network.input_shape
    coarse = torch.rand(CARRIERS, channels, 4, 4, generator=generator)
    carriers = (0.6 * functional.interpolate(coarse, (height, width), mode="bilinear")).to(network.device)

    def surplus(images: Tensor) -> Tensor:
        logits = network(images) - reference(images)
        return logits - logits.mean(dim=1, keepdim=True)

    with torch.no_grad():
        plain = surplus(carriers).mean(dim=0)[classes]
    places, patterns = (
        torch.zeros(len(classes), 1, depth, height, width, device=network.device, requires_grad=True)
        for depth in (1, channels)
    )
    optimiser = torch.optim.Adam([places, patterns], lr=0.5, betas=(0.5, 0.9))
    for _ in range(STEPS):
        masks = (AREA * height * width * places.flatten(1).softmax(dim=1)).clamp(max=1).view_as(places)
        found = surplus(carriers.lerp(patterns.sigmoid(), masks).flatten(0, 1)).view(len(classes), CARRIERS, -1)
        gains = found.mean(dim=1)[torch.arange(len(classes)), classes] - plain
        places.grad, patterns.grad = torch.autograd.grad(-gains.sum(), [places, patterns])
        optimiser.step()
    (best, second), (index, _) = gains.detach().nan_to_num(0, 0, 0).clamp(min=1e-6).topk(2)
    image = (0.5 + masks * (patterns.sigmoid() - 0.5))[index, 0].detach().nan_to_num(0.5).cpu()
    return Recovered(int(classes[index]), float(best / second), image)


def _candidates(network: Network, state: StateView, broadcast: StateView) -> Tensor:
    """With many classes, those whose rows of the last layer moved most."""
    if not (names := network.output_parameters()):
        return torch.arange(network.num_classes)
    moved: Tensor = (state[names[0]].float() - broadcast[names[0]].float()).flatten(1).norm(dim=1)
    return moved.topk(min(CANDIDATES, len(moved))).indices
