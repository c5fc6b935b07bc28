"""Starting from the user's own weights."""

import logging
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from coward.errors import InputError
from coward.network import Network
from coward.states import State, snapshot

log = logging.getLogger(__name__)


def start_from(file: Path, network: Network) -> State:
    """The file's tensors in the network's dtypes. A last layer made for other classes, or left out, stays fresh."""
    try:
        given, fresh = load_file(file), network.state()
        prefix = network.schema.prefix(given)
        state = {name.removeprefix(prefix): tensor for name, tensor in given.items()}
        last = network.output_parameters()
        if any(name not in state or state[name].shape[0] != network.num_classes for name in last):
            log.info("%s has no last layer for %d classes, so that layer starts afresh", file.name, network.num_classes)
            state |= {name: fresh[name] for name in last}
        state = {name: tensor for name, tensor in fresh.items() if name.endswith("num_batches_tracked")} | state
        typed = {name: tensor.to(fresh.get(name, tensor).dtype) for name, tensor in state.items()}
        return snapshot(network.schema.conform(typed))
    except (SafetensorError, OSError) as error:
        raise InputError(f"initial_weights: cannot read {file} as safetensors ({error})") from None
    except InputError as error:
        raise InputError(f"initial_weights: {file} does not fit the model: {error}") from None
