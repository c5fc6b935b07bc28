"""What a site did to the broadcast. Each tensor's change is computed once, on the device, for all that measures it."""

from collections.abc import Collection

import torch
from torch import Tensor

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
        self.after = {name: state[name].to(tensor.device) for name, tensor in self.before.items()}
        self.lengths: dict[str, float] = {}
        self.matrices: dict[str, Tensor] = {}
        for name, origin in self.before.items():
            change = self.after[name].float() - (weights := origin.float())
            self.lengths[name] = distance(self.after[name], origin, change)
            if name in matrices:
                decay = (change.flatten() @ weights.flatten() / broadcast.norms[name] ** 2).nan_to_num(0, 0, 0)
                self.matrices[name] = change.addcmul_(weights, decay, value=-1).flatten(1)
