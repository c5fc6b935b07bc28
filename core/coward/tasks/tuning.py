"""The ways to fine-tune a pretrained model: in full, its head alone, or through LoRA (Hu et al., 2021)."""

import warnings
from collections.abc import Collection, Sequence

import torch
from torch import nn

from coward.errors import InputError, needing
from coward.states import State, StateView
from coward.tasks.spec import LORA_RANK

_BASE, _DOWN, _UP = ".base_layer.", ".lora_A.default.weight", ".lora_B.default.weight"


def tuned(model: nn.Module, tune: str, head: Sequence[str], adapted: Sequence[str] | None = None) -> nn.Module:
    """`model`, changed so that only the layers in `head` train, and for `lora` an adapter beside the `adapted` ones.

    The running statistics stay too. No signal reads them, and a site could hide a backdoor there.
    """
    if tune == "full":
        return model
    inside = tuple(f"{name}." for name in head)
    if tune == "lora":
        with needing("hub"):
            from peft import LoraConfig, inject_adapter_in_model

        if not (targets := adaptable(model, head) if adapted is None else adapted):
            raise InputError("the model has no linear or convolutional layer before its head; use tune=head or full")
        with warnings.catch_warnings(
            action="ignore"
        ):  # peft finds out by itself which layers are transposed, and warns
            inject_adapter_in_model(
                LoraConfig(r=LORA_RANK, lora_alpha=LORA_RANK, target_modules=exactly(targets)), model
            )
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.startswith(inside) or name.endswith((_DOWN, _UP)))
    return with_frozen_buffers(model)


def adaptable(model: nn.Module, head: Sequence[str]) -> list[str]:
    return [
        name
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1) or is_transposed(layer)
        if not f"{name}.".startswith(tuple(f"{part}." for part in head))
    ]


def is_transposed(layer: nn.Module) -> bool:
    """GPT-2's linear layers have a column for each output."""
    return type(layer).__name__ == "Conv1D"


def with_frozen_buffers(model: nn.Module) -> nn.Module:
    model.frozen_buffers = True  # type: ignore[assignment]
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.register_forward_pre_hook(_keep_statistics)
    return model


def exactly(layers: Sequence[str]) -> str:
    """peft would match a list's names as suffixes, and so `conv1` in every block."""
    return "|".join(name.replace(".", r"\.") for name in layers)


def adapted_layers(state: StateView) -> list[str]:
    return [name.removesuffix(_DOWN) for name in state if name.endswith(_DOWN)]


def without_idle_adapters(state: StateView, at_work: Collection[str]) -> State:
    """An adapter that never ran was never judged, and merging it would change the model."""
    idle = [layer for layer in adapted_layers(state) if (layer + _UP).removesuffix(".weight") not in at_work]
    return {**state, **{layer + _UP: torch.zeros_like(state[layer + _UP]) for layer in idle}}


def merged(state: StateView, transposed: Collection[str] = ()) -> State:
    """The plain model's state, with each adapter's product added to its layer."""
    plain = {name.replace(_BASE, "."): tensor for name, tensor in state.items() if not name.endswith((_DOWN, _UP))}
    for layer in adapted_layers(state):
        weight, product = plain[f"{layer}.weight"], state[layer + _UP].flatten(1) @ state[layer + _DOWN].flatten(1)
        product = product.T if layer in transposed else product
        plain[f"{layer}.weight"] = weight + product.reshape(weight.shape).to(weight.dtype)
    return plain


def _keep_statistics(layer: nn.Module, inputs: object) -> None:
    """A hook, so that it holds in a site's own loop too, whatever `train()` has set."""
    layer.training = False
