"""The library's entry class."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from coward.data.examples import Inputs
from coward.defence import Defence
from coward.defence.registry import DEFAULT_CONTRIBUTION_GB, build_method
from coward.defence.withdrawal import Contributions
from coward.errors import InputError, unknown
from coward.inputs.tensors import kind_of
from coward.network import Network, Preprocess
from coward.network.layers import local_tensors
from coward.network.losses import Loss
from coward.states import State, StateView

PROFILES = {"default": "coward", "paper": "coward-paper"}


class Coward(Defence):
    """Keeps backdoors out of a federated model.

        guard = Coward(model, input_shape=(3, 32, 32), num_classes=10, key=secrets.token_bytes(32))
        broadcast = guard.plant(state)
        states = {"site-a": ..., "site-b": ...}  # each site's state after training from `broadcast`
        verdicts = guard.inspect(states)
        state = guard.aggregate(states, verdicts)

    `model` maps float images in [0, 1], after `preprocess` if there is one, to logits. It is copied, never changed.
    Any other model has an `example`, one batch of its inputs, and its `loss` if that is not cross-entropy.
    `local_layers` stay with each site: they are neither scored nor aggregated, and a site's state may lack them.

    `key` is a secret of at least 16 bytes. The planting set is generated from it, unless you give `planting_images`
    that are unlike the task's own, with or without `planting_labels`.

    Each site's summed updates are kept in temporary files, within `contribution_gb`, so that they can be withdrawn.

    `settings` are the profile's own: `false_positive_budget` for `default`, and the fields of `PaperSettings` for
    `paper`.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        key: bytes,
        input_shape: tuple[int, ...] | None = None,
        num_classes: int | None = None,
        example: Inputs = None,
        loss: Loss | None = None,
        local_layers: Sequence[str] | str = (),
        profile: str = "default",
        preprocess: Preprocess | None = None,
        planting_images: Tensor | None = None,
        planting_labels: Tensor | None = None,
        device: str | torch.device = "auto",
        server_step: float = 1.0,
        contribution_gb: float = DEFAULT_CONTRIBUTION_GB,
        **settings: Any,
    ) -> None:
        if profile not in PROFILES:
            raise unknown("profile", profile, PROFILES)
        kind, held = kind_of(input_shape, example), local_tensors(model, local_layers)
        network = Network(
            model, kind=kind, num_classes=num_classes, loss=loss, held=held, preprocess=preprocess, device=device
        )
        options = {"planting_images": planting_images, "planting_labels": planting_labels, **settings}
        super().__init__(
            network.schema,
            build_method(PROFILES[profile], network, key, options),
            server_step=server_step,
            contributions=Contributions(network.schema, budget_gb=contribution_gb),
        )
        self._network = network

    def clean(self, state: StateView, images: Tensor | None = None) -> State:
        shape = self._network.input_shape
        if images is not None and self._method.marks and not (len(images) and images.shape[1:] == shape):
            raise InputError(f"images must be a batch of shape {shape}, not {tuple(images.shape)}")
        absent = () if self.schema.prefix(state) else self.schema.tensors.keys() - state.keys()
        local = {
            name: tensor for name, tensor in self._network.shared().items() if name in absent
        }  # as Flower's nodes may keep
        return {name: tensor for name, tensor in super().clean({**local, **state}, images).items() if name in state}

    def whole_state(self) -> State:
        """The model as it was given, or as it was last loaded."""
        return self._network.state()
