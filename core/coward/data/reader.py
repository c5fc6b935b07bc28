"""What every kind of input shares in reading: finding the part that is wanted, and naming the path in errors."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from coward.data import splits
from coward.data.examples import Inputs, Reading, RowNames, Shard
from coward.data.labels import Classes
from coward.errors import InputError

_WHOLE = Shard()


class Reader:
    noun = "examples"
    shape: tuple[int, ...] = ()
    """Of one input, where that is a single tensor."""
    label = "label"
    """The column of a CSV that holds it."""

    def example(self) -> Inputs:
        """A batch of two."""
        return torch.zeros(2, *self.shape)

    def read(
        self,
        path: str | Path | None,
        classes: Classes | Sequence[str] | None,
        *,
        split: str = "train",
        shard: Shard = _WHOLE,
        labelled: bool = True,
    ) -> Reading:
        """Where `path` has several parts, `split` chooses between `train`, `validation` and `test`."""
        classes = classes if classes is None or isinstance(classes, Classes) else Classes(classes)
        if path is None:
            reading = self._built_in(classes, split)
        else:
            given = Path(path).expanduser()
            try:
                place = splits.locate(given, split) if labelled or not given.exists() else given
                reading = self._read(place, classes, split, labelled)
            except InputError as error:
                raise error if str(given) in str(error) else InputError(f"{path}: {error}") from None
            if isinstance(reading.names, RowNames) and not reading.names.file:
                reading = replace(reading, names=RowNames(str(given), reading.names.numbers))
            for number, name in classes.taken_by_number.items() if classes else ():
                reading.notes.add("labels read by their number", f"{number} as {name}")
        if not len((reading := reading.part(shard)).examples):
            part = f"shard {shard.number}/{shard.count} of " * (shard.count > 1)
            raise InputError(f"{part}{path or 'the built-in set'} holds no {self.noun}")
        return reading

    def _built_in(self, classes: Classes | None, split: str) -> Reading:
        raise InputError(f"the task has no built-in {self.noun}; name yours with --data")

    def _read(self, path: Path, classes: Classes | None, split: str, labelled: bool) -> Reading:
        raise NotImplementedError
