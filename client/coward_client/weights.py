"""The site's model, to and from the file that crosses the wire."""

from collections import Counter
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from coward.errors import CowardError, InputError
from coward.states import MalformedState, State, check_values, snapshot, unwrap
from coward.states.delta import compact
from coward_proto.tensors import Layout, MalformedStream, check_layout, layout_of


class Weights:
    """Raises `InputError` at once if `model` is not the federation's, before a round can wait for this site."""

    def __init__(self, model: nn.Module, layout: Layout, file: Path) -> None:
        self._model = unwrap(model)
        self._file = file
        trial = file.with_suffix(".trial")
        _write(self._state(), trial)
        try:
            check_layout(layout_of(trial), layout)
        except MalformedStream as error:
            raise InputError(f"this model is not the federation's: {error}") from None
        finally:
            trial.unlink()

    def load(self) -> None:
        try:
            state = load_file(self._file)
            check_values(state)
        except (MalformedState, SafetensorError) as error:
            raise CowardError(f"the server's model is unusable: {error}") from None
        self._model.load_state_dict(state)  # copies in place, so devices, memory formats and tied weights stay

    def save(self, file: Path | None = None, *, compacted: bool = False) -> None:
        """A `compacted` state is the difference from what was last loaded, so it needs a `file` of its own."""
        _write(compact(self._state(), load_file(self._file)) if compacted else self._state(), file or self._file)

    def _state(self) -> State:
        """Copies only what safetensors cannot take as it is: a tensor that shares its memory, or lies out of order."""
        state = self._model.state_dict()
        users = Counter(tensor.untyped_storage().data_ptr() for tensor in state.values())

        def is_ready(tensor: Tensor) -> bool:
            memory = tensor.untyped_storage()
            whole = users[memory.data_ptr()] == 1 and memory.nbytes() == tensor.nbytes
            return whole and tensor.is_cpu and tensor.is_contiguous()

        return dict(state) | snapshot({name: tensor for name, tensor in state.items() if not is_ready(tensor)})


def _write(state: State, file: Path) -> None:
    try:
        save_file(state, file)
    except SafetensorError as error:
        raise CowardError(f"cannot write {file}: {error}") from error
