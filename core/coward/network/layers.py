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
    """One layer's update, less its weight decay. Zero if the layer has not moved."""
    weights = broadcast[name].flatten(1).float()
    change, flat = state[name].flatten(1).float() - weights, weights.flatten()
    return change.sub_(weights, alpha=float((change.flatten() @ flat / (flat @ flat)).nan_to_num(0, 0, 0)))


def unit(matrix: Tensor) -> Tensor:
    """Scaled by its largest entry first, as the norm of huge or tiny weights would overflow or vanish."""
    if not (largest := matrix.abs().max()):
        return matrix
    matrix = matrix / largest
    return matrix / matrix.square().sum().sqrt()
