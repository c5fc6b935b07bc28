"""What a site did to the broadcast. Each tensor's change is computed once, on the device, for all that measures it."""

from collections.abc import Collection

import torch
from torch import Tensor

from coward.data.examples import beside
from coward.states import StateView, distance


class Broadcast:
    """Its floating-point tensors on `device`, and their norms. Counters are left out."""

    def __init__(self, state: StateView, device: torch.device) -> None:
        self.tensors = {name: tensor.to(device) for name, tensor in state.items() if tensor.is_floating_point()}
        self.norms = {name: float(tensor.float().norm()) for name, tensor in self.tensors.items()}


class Changes:
    """Each tensor's `lengths`, and for those named in `matrices` the change itself, less its weight decay."""

    def __init__(self, state: StateView, broadcast: Broadcast, matrices: Collection[str]) -> None:
        self.before = broadcast.tensors
        self.after = {name: beside(tensor, state[name]) for name, tensor in self.before.items()}
        self.matrices: dict[str, Tensor] = {}
        squares = []
        for name, origin in self.before.items():
            change = self.after[name].float() - (weights := origin.float())
            squares.append((flat := change.flatten()) @ flat)
            if name in matrices:
                decay = (flat @ weights.flatten() / broadcast.norms[name] ** 2).nan_to_num(0, 0, 0)
                self.matrices[name] = change.addcmul_(weights, decay, value=-1).flatten(1)
        read = zip(self.before.items(), torch.stack(squares).tolist() if squares else [], strict=True)  # in one wait
        self.lengths = {name: distance(self.after[name], origin, square) for (name, origin), square in read}
