"""A model's weights as matrices: a row for each of a layer's outputs, and a column for each input."""

from torch import Tensor

from coward.network import Network
from coward.states import StateView


def matrices(network: Network) -> dict[str, tuple[int, int]]:
    """The shapes of the trainable ones."""
    return {
        name: (len(parameter), parameter[0].numel())
        for name, parameter in network.model.named_parameters()
        if parameter.requires_grad and parameter.dim() > 1 and min(len(parameter), parameter[0].numel()) > 1
    }


def change_of(name: str, state: StateView, broadcast: StateView) -> Tensor:
    """One layer's update at unit norm, less its weight decay. Zero if the layer has not moved."""
    weights = broadcast[name].flatten(1).float()
    change, along = unit(state[name].flatten(1).float() - weights), unit(weights)
    return change - along * (change * along).sum()


def unit(matrix: Tensor) -> Tensor:
    """Scaled by its largest entry first, as the norm of huge or tiny weights would overflow or vanish."""
    if not (largest := matrix.abs().max()):
        return matrix
    matrix = matrix / largest
    return matrix / matrix.square().sum().sqrt()
