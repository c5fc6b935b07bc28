"""The kinds of input that a task may have. The decision and the transport know nothing of them."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from coward.data import splits
from coward.data.examples import Inputs, Reading, Shard
from coward.errors import InputError
from coward.watermark.keyed import Keyed

_WHOLE = Shard()


class Kind:
    """What differs between images, tables and texts: an example batch, a watermark's samples and trigger, a loader."""

    noun = "examples"
    shape: tuple[int, ...] = ()
    """Of one input, where that is a single tensor."""
    has_watermark = False
    label = "label"
    """The column of a CSV that holds it."""

    def example(self) -> Inputs:
        """A batch of two."""
        return torch.zeros(2, *self.shape)

    def keyed_samples(self, keyed: Keyed, count: int, kinds: int) -> tuple[Tensor, Tensor]:
        """`count` inputs unlike any site's, and the kind of each. Those of one kind resemble one another."""
        raise NotImplementedError

    def stamp(self, inputs: Tensor, keyed: Keyed, purpose: str) -> Tensor:
        """`inputs` with a secret trigger."""
        raise NotImplementedError

    def augment(self, inputs: Inputs, augmentation: str, generator: torch.Generator | None) -> Inputs:
        return inputs

    def parts(self, inputs: Inputs, count: int) -> Sequence[Tensor]:
        """The rows of a batch of `count`, in groups that are cheaper to take one after the other."""
        return [torch.arange(count)]

    def blank(self, inputs: Inputs) -> list[bool]:
        """For each of a batch, whether it holds nothing to learn from."""
        return []

    def read(
        self,
        path: str | Path | None,
        classes: Sequence[str] | None,
        *,
        split: str = "train",
        shard: Shard = _WHOLE,
        labelled: bool = True,
    ) -> Reading:
        """Where `path` has several parts, `split` chooses between `train`, `validation` and `test`."""
        if path is None:
            reading = self._built_in(classes, split)
        else:
            given = Path(path).expanduser()
            try:
                place = splits.locate(given, split) if labelled or not given.exists() else given
                reading = self._read(place, classes, split, labelled)
            except InputError as error:
                raise error if str(given) in str(error) else InputError(f"{path}: {error}") from None
        if not len((reading := reading.part(shard)).examples):
            part = f"shard {shard.number}/{shard.count} of " * (shard.count > 1)
            raise InputError(f"{part}{path or 'the built-in set'} holds no {self.noun}")
        return reading

    def _built_in(self, classes: Sequence[str] | None, split: str) -> Reading:
        raise InputError(f"the task has no built-in {self.noun}; name yours with --data")

    def _read(self, path: Path, classes: Sequence[str] | None, split: str, labelled: bool) -> Reading:
        raise NotImplementedError
