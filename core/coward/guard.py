"""The library's entry class."""

from typing import Any

import torch
from torch import Tensor, nn

from coward.defence import Defence
from coward.defence.contributions import Contributions
from coward.defences import DEFAULT_CONTRIBUTION_GB, build_method
from coward.errors import InputError, unknown
from coward.network import Network, Preprocess
from coward.states import State, StateView, snapshot
from coward.watermark.removal import remove

PROFILES = {"default": "coward", "paper": "coward-paper"}


class Coward(Defence):
    """Keeps backdoors out of a federated image classifier.

        guard = Coward(model, input_shape=(3, 32, 32), num_classes=10, key=secrets.token_bytes(32))
        broadcast = guard.plant(state)
        states = {"site-a": ..., "site-b": ...}  # each site's state after training from `broadcast`
        verdicts = guard.inspect(states)
        state = guard.aggregate(states, verdicts)

    `model` maps float images in [0, 1], after `preprocess` if there is one, to logits. It is copied, never changed.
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
        input_shape: tuple[int, ...],
        num_classes: int,
        key: bytes,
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
        network = Network(model, input_shape=input_shape, num_classes=num_classes, preprocess=preprocess, device=device)
        options = {"planting_images": planting_images, "planting_labels": planting_labels, **settings}
        super().__init__(
            network.schema,
            build_method(PROFILES[profile], network, key, options),
            server_step=server_step,
            contributions=Contributions(network.schema, budget_gb=contribution_gb),
        )
        self._network = network

    def clean(self, state: StateView, images: Tensor | None = None) -> State:
        """The final `state`, with the watermark's effect on ordinary images trained out.

        `images` are a few hundred of the task's own, as floats in [0, 1]. Without them it makes synthetic ones.
        """
        if images is not None and not (len(images) and images.shape[1:] == self._network.input_shape):
            raise InputError(f"images must be a batch of shape {self._network.input_shape}, not {tuple(images.shape)}")
        cleaned = remove(self._network, snapshot(self.schema.conform(state)), self._method.marks, images)
        prefix = self.schema.prefix(state)
        return {prefix + name: tensor for name, tensor in cleaned.items()}
