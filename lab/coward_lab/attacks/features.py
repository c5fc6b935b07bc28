"""A model's features: what its last layer takes in."""

from torch import Tensor, nn

from coward.errors import InputError
from coward.network import Network


def output_layer(network: Network) -> nn.Module:
    if not (names := network.output_parameters()):
        raise InputError("this attack needs a model whose last layer has a row of weights for each class")
    return network.model.get_submodule(names[0].rpartition(".")[0])


def features_and_logits(network: Network, images: Tensor) -> tuple[Tensor, Tensor]:
    seen: list[Tensor] = []
    with output_layer(network).register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0])):
        logits = network(images)
    return seen[-1].flatten(1).float(), logits
