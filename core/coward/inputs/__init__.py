"""The kinds of input that a task may have. The decision and the transport know nothing of them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from coward.data.examples import Examples, Inputs
from coward.data.reader import Reader
from coward.keyed import Keyed


class Kind(Reader):
    """What differs between images, tables and texts: an example batch, a watermark's samples and trigger, a loader."""

    has_watermark = False
    read_at_once = 256
    """Of inputs that are in memory, where a model only measures or predicts."""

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

    def measures(self, data: Examples) -> Tensor:
        """A row for each example, of what a summary describes. NaN is a missing value."""
        return torch.zeros(len(data), 0)
