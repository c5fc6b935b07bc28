"""Images and volumes, as floats in [0, 1]."""

import torch
from torch import Tensor
from torch.nn import functional

from coward.data.examples import Examples, Stored, beside
from coward.data.images import ImageReader
from coward.inputs import Kind, patterns
from coward.keyed import Keyed


class Images(ImageReader, Kind):
    @property
    def has_watermark(self) -> bool:  # type: ignore[override]
        return len(self.shape) == 3

    def keyed_samples(self, keyed: Keyed, count: int, kinds: int) -> tuple[Tensor, Tensor]:
        return patterns.generate_images(keyed, count, self.shape, kinds)

    def stamp(self, inputs: Tensor, keyed: Keyed, purpose: str) -> Tensor:
        return patterns.stamp(inputs, keyed, purpose)

    def augment(self, inputs: Tensor, augmentation: str, generator: torch.Generator | None) -> Tensor:
        return augment(inputs, augmentation, generator) if inputs.dim() == 4 else inputs

    def blank(self, inputs: Tensor) -> list[bool]:
        return (inputs.flatten(2).amax(dim=2) - inputs.flatten(2).amin(dim=2)).amax(dim=1).lt(1e-5).tolist()

    def measures(self, data: Examples) -> Tensor:
        pixels, stored = data.batch()[0].flatten(1), data.inputs
        known = stored.sizes if isinstance(stored, Stored) else None
        sizes = torch.tensor(self.shape[-2:]).expand(len(data), 2) if known is None else known[stored.rows]
        return torch.column_stack([pixels.mean(dim=1), pixels.std(dim=1), sizes])


def augment(images: Tensor, augmentation: str, generator: torch.Generator | None = None) -> Tensor:
    """A random crop after padding by an eighth of each side, a mirror image half the time, both, or neither."""
    count, _, height, width = images.shape
    if "crop" in augmentation:
        down, across = height // 8, width // 8
        windows = functional.pad(images, (across, across, down, down)).unfold(2, height, 1).unfold(3, width, 1)
        top, left = (torch.randint(2 * margin + 1, (count,), generator=generator) for margin in (down, across))
        images = windows[torch.arange(count, device=images.device), :, beside(images, top), beside(images, left)]
    if "flip" in augmentation:
        mirrored = beside(images, torch.rand(count, 1, 1, 1, generator=generator) < 0.5)
        images = torch.where(mirrored, images.flip(-1), images)
    return images
