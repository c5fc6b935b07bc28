"""Whatever a model of the user's own takes: a tensor, or a dict of them, as its example batch shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from coward.data.arrays import as_saved
from coward.data.examples import Inputs, Reading, each
from coward.data.labels import Classes
from coward.data.npz import read_npz
from coward.data.pictures import Format
from coward.errors import InputError
from coward.inputs import Kind
from coward.inputs.images import Images


class Tensors(Kind):
    """An `.npz` file holds them as the model takes them: `x`, or an array for each key, and the targets in `y`."""

    def __init__(self, example: Inputs) -> None:
        self._example = each(example, lambda tensor: tensor.detach().cpu()[torch.arange(2) % len(tensor)])
        self.shape = () if isinstance(example, dict) else tuple(example.shape[1:])

    def example(self) -> Inputs:
        return self._example

    def _read(self, path: Path, classes: Classes | None, split: str, labelled: bool) -> Reading:
        if path.is_dir():
            raise InputError("this task's data is an .npz file of arrays, not a folder")
        names = [*(self._example if isinstance(self._example, dict) else ["x"]), *["y"] * labelled]
        arrays = dict(zip(names, read_npz(path, split, names), strict=True))
        return as_saved(arrays, self._example, classes)


def kind_of(input_shape: Sequence[int] | None, example: object, *, own_targets: bool = False) -> Kind:
    """A float example with channels and two or three sides is of images or volumes."""
    if example is None:
        if not input_shape:
            raise InputError("give the model's input_shape, for images, or else an example batch of its inputs")
        return Images(Format(tuple(input_shape)), own_targets=own_targets)
    example = dict(example) if isinstance(example, Mapping) else example
    tensors = list(example.values()) if isinstance(example, dict) else [example]
    if not (tensors and all(isinstance(item, Tensor) and item.dim() and len(item) for item in tensors)):
        raise InputError("example must be one batch of inputs: a tensor, or a dict of them")
    if isinstance(example, Tensor) and example.is_floating_point() and example.dim() in (4, 5):
        return Images(Format(tuple(example.shape[1:])), own_targets=own_targets)
    return Tensors(example)
