"""The site's model, to and from the file that crosses the wire."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from coward.errors import CowardError, InputError
from coward.states import MalformedState, check_values, snapshot, unwrap
from coward_proto.tensors import Layout, MalformedStream, check_layout, layout_of


class Weights:
    """Raises `InputError` at once if `model` is not the federation's, before a round can wait for this site."""

    def __init__(self, model: nn.Module, layout: Layout, file: Path) -> None:
        self._model = unwrap(model)
        self._file = file
        trial = file.with_suffix(".trial")
        self._save(trial)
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

    def save(self) -> None:
        self._save(self._file)

    def _save(self, file: Path) -> None:
        try:
            save_file(snapshot(self._model.state_dict()), file)
        except SafetensorError as error:
            raise CowardError(f"cannot write {file}: {error}") from error
