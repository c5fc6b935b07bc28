"""Setting a share of a site's data aside, where it has no held-out part."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from coward.data.examples import Examples, Reading, RowNames
from coward.errors import InputError


def hold_out(reading: Reading, share: float, *, apart: bool = False) -> tuple[Examples, Examples]:
    """The part to train on, and this `share` of each class.

    A row's content decides, or an image's file name. So the same ones are held out each time, in any order of the
    rows, and nearly the same once more have been added. Privacy needs each to be decided `apart` from the others, so
    that one more row moves no other; the share is then only about right.
    """
    data, repeats, draws = reading.examples, Counter[bytes](), []
    for key in _keys(reading):
        repeats[key] += 1
        draws.append(int.from_bytes(hashlib.sha256(key + b"%d" % repeats[key]).digest()[:7]))
    held = torch.tensor(draws) < int(share * 2**56) if apart else _of_each_class(data, torch.tensor(draws), share)
    if held.all():
        raise InputError(f"--hold-out {share:g} of {len(data)} examples leaves none to train on; give a smaller share")
    if not held.any():
        raise InputError(f"--hold-out {share:g} of {len(data)} examples sets none aside; give a larger share")
    return data[(~held).nonzero()[:, 0]], data[held.nonzero()[:, 0]]


def _of_each_class(data: Examples, draws: Tensor, share: float) -> Tensor:
    """Marks those with the lowest `draws`, and leaves at least one of a class to train on."""
    order, counts = draws.argsort(), [len(data)]
    if data.has_classes:
        order, counts = (
            order[data.labels[order].argsort(stable=True)],
            data.labels.unique(return_counts=True)[1].tolist(),
        )
    held = torch.zeros(len(data), dtype=torch.bool)
    for rows in order.split(counts):
        held[rows[: min(len(rows) - 1, round(share * len(rows)))]] = True
    return held


def _keys(reading: Reading) -> Iterator[bytes]:
    if torch.is_tensor(inputs := reading.examples.inputs):
        return (row.tobytes() for row in inputs.numpy())
    if isinstance(reading.names, RowNames):
        return (b"%d" % number for number in reading.names.numbers)
    return (Path(name).name.encode(errors="surrogateescape") for name in reading.names)
