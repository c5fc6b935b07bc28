"""Starting from weights that someone has trained."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from coward.errors import InputError
from coward.network import Network
from coward.states import MalformedState, State, StateView, tensors_of

log = logging.getLogger(__name__)

_NESTED_UNDER = ("state_dict", "model_state_dict", "model", "net")
_WRAPPERS = re.compile(r"(?:(?:module|_orig_mod|model|net)\.)+")
_AUXILIARY = ("aux1.", "aux2.", "AuxLogits.")  # GoogLeNet's and Inception's, which are made without them
_OLD_DENSENET = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12]\.)")  # as torchvision's own files name them


def read_weights(file: Path) -> State:
    """From safetensors, or from what `torch.save` wrote. Of that only tensors are read, so no code in it can run."""
    try:
        with file.open("rb") as stream:
            is_safetensors = stream.read(9)[8:] == b"{"
        found = load_file(file) if is_safetensors else torch.load(file, "cpu", weights_only=True)
    except (SafetensorError, OSError) as error:
        raise InputError(f"initial_weights: cannot read {file} ({error})") from None
    except Exception:  # whatever the restricted reader makes of other content
        found = None
    for key in _NESTED_UNDER:
        if isinstance(found, Mapping) and isinstance(found.get(key), Mapping):
            found = found[key]
    if not (isinstance(found, Mapping) and any(isinstance(item, Tensor) for item in found.values())):
        raise InputError(
            f"initial_weights: {file} is not a file of tensors alone; save it with torch.save(model.state_dict(), FILE)"
        )
    return {str(name): item.detach() for name, item in found.items() if isinstance(item, Tensor)}


def start_from(given: StateView, network: Network, source: str) -> None:
    """Loads the plain model's tensors. Adapters stay fresh, as does a last layer made for other classes."""
    schema, last = network.schema, network.output_parameters()
    own = {name.replace(".base_layer.", "."): name for name in schema.whole}
    state = {}
    for name, tensor in given.items():
        name = _OLD_DENSENET.sub(r"\1\2", name)
        if name not in own and (wrapper := _WRAPPERS.match(name)):
            name = next(
                (rest for end in range(wrapper.end() + 1) if (rest := name[end:]) in own), name[wrapper.end() :]
            )
        if name in own or not name.startswith(_AUXILIARY):
            state[own.get(name, name)] = tensor
    if any(name not in state or state[name].shape[0] != network.num_classes for name in last):
        log.info("%s has no last layer for %d classes, so that layer starts afresh", source, network.num_classes)
        state |= {name: network.model.get_parameter(name).detach().clone() for name in last}
    live = network.model.state_dict()
    given_at = {live[name].data_ptr(): tensor for name, tensor in state.items() if name in live and tensor.numel()}
    tied = {
        name: given_at[item.data_ptr()]
        for name, item in tensors_of(network.model).items()
        if item.data_ptr() in given_at
    }
    state = tied | state  # safetensors saves only one of each set of tied weights
    adapted = any(".base_layer." in name for name in live)
    optional = (name for name in schema.whole if name.endswith("num_batches_tracked") or (adapted and ".lora_" in name))
    state = {name: live[name].clone() for name in optional} | state
    typed = {name: item.to(schema.whole[name][1]) if name in schema.whole else item for name, item in state.items()}
    try:
        if missing := schema.whole.keys() - typed.keys():
            raise MalformedState(f"tensor {min(missing)!r} is missing")
        network.load(schema.conform(typed) | schema.base_in(typed))
    except MalformedState as error:
        raise InputError(f"{source} does not fit the model: {error}") from None
