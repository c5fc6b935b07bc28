"""The site's model, to and from the file that crosses the wire."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from coward.errors import CowardError, InputError
from coward.states import MalformedState, State, check_values, load_part, snapshot, storage, tensors_of, unwrap
from coward.states.delta import compact
from coward_proto.tensors import Layout, MalformedStream, Spec, check_layout

_DTYPES = {
    **{torch.bool: "BOOL", torch.uint8: "U8", torch.int8: "I8", torch.int16: "I16", torch.int32: "I32"},
    **{torch.int64: "I64", torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32", torch.float64: "F64"},
}


class Weights:
    """Raises `InputError` at once if `model` is not the federation's, before a round can wait for this site."""

    def __init__(self, model: nn.Module, shared: Layout, base: Layout, file: Path) -> None:
        self._model, self._shared, self._file = unwrap(model), shared, file
        self._base: Path | None = None
        self._local: Collection[str] = ()
        self._local_file: Path | None = None
        self._prior: tuple[str, Tensor] | None = None
        state = tensors_of(self._model)
        if any(map(nn.parameter.is_lazy, state.values())):
            raise InputError("this model has lazy layers; run one batch through it before joining")
        found = {
            name: Spec(_DTYPES.get(item.dtype, str(item.dtype)), tuple(item.shape)) for name, item in state.items()
        }
        try:
            check_layout(found, {**shared, **base})
        except MalformedStream as error:
            raise InputError(f"this model is not the federation's: {error}") from None

    def load_base(self, file: Path, local: Collection[str], local_file: Path | None) -> None:
        """The `local` tensors start as the base has them, or as `local_file` does after an earlier run."""
        base = _read(file)
        self._local, self._local_file = [name for name in local if name in base], local_file
        load_part(self._model, base | (load_file(local_file) if local_file and local_file.exists() else {}))
        self._base = file

    def load(self, *, afresh: bool = False) -> None:
        """With the base too, which a site's own loop may have moved. Local layers stay, unless it starts `afresh`."""
        base, kept = load_file(self._base) if self._base else {}, set() if afresh else set(self._local)
        load_part(self._model, {name: base[name] for name in base.keys() - kept} | _read(self._file))
        self._prior = None

    def add_prior(self, name: str, offsets: Tensor) -> None:
        """To the bias of this `name`, until the next `load`. What is saved is without them."""
        if name not in self._shared or (bias := tensors_of(self._model)[name]).shape != offsets.shape:
            raise CowardError(f"the server's prior_bias, {name[:100]!r}, is no bias with a value for each class")
        bias.add_(offsets.to(bias))
        self._prior = name, offsets

    def save(self, file: Path, *, compacted: bool = False) -> None:
        """A `compacted` state is the difference from what was last loaded."""
        state = self.state(self._shared)
        if self._prior:
            name, offsets = self._prior
            state[name] = state[name] - offsets.to(state[name])
        try:
            save_file(compact(state, load_file(self._file)) if compacted else state, file)
        except SafetensorError as error:
            raise CowardError(f"cannot write {file}: {error}") from error
        if self._local and self._local_file and all(item.isfinite().all() for item in self.state(self._local).values()):
            storage.save(self.state(self._local), self._local_file)

    def state(self, names: Collection[str] | None = None) -> State:
        """Copies only what safetensors cannot take as it is: a tensor that shares its memory, or lies out of order."""
        state = {name: item for name, item in tensors_of(self._model).items() if names is None or name in names}
        users = Counter(tensor.untyped_storage().data_ptr() for tensor in state.values())

        def is_ready(tensor: Tensor) -> bool:
            memory = tensor.untyped_storage()
            whole = users[memory.data_ptr()] == 1 and memory.nbytes() == tensor.nbytes
            return whole and tensor.is_cpu and tensor.is_contiguous()

        return state | snapshot({name: tensor for name, tensor in state.items() if not is_ready(tensor)})


def _read(file: Path) -> State:
    try:
        check_values(state := load_file(file))
    except (MalformedState, SafetensorError) as error:
        raise CowardError(f"the server's model is unusable: {error}") from None
    return state
