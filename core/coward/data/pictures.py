"""One image file as a viewer shows it, and fitting images to a task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from coward.data.dicom import is_dicom, read_dicom
from coward.data.nifti import is_nifti, read_nifti
from coward.data.rasters import SUFFIXES, read_raster
from coward.data.scales import PixelRange
from coward.errors import InputError

UNREADABLE = (".heic", ".heif")  # passing over these would silently train on part of the data
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


@dataclass(frozen=True)
class Format:
    """How a task takes its images. Every site has the same."""

    shape: tuple[int, ...]
    """Channels, height and width; or channels, depth, height and width, for volumes."""
    interpolation: str = "bilinear"
    pixel_range: PixelRange = None

    def read(self, file: Path, *slices: Path) -> tuple[Tensor, list[str], tuple[int, ...]]:
        """uint8, or float in [0, 1] for a file of more than 8 bits. With remarks on the reading, and its own size.

        `slices` are the other DICOM files of a volume.
        """
        try:
            array, remarks, size = self._decoded(file, *slices)
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            raise InputError(f"cannot read the image {file}: {error}") from error
        if len(self.shape) == 3 and len(array) > 1:
            raise InputError(f"{file} has {len(array)} frames or slices, and the task takes single 2D images")
        if len(self.shape) == 4 and len(array) == 1:
            raise InputError(f"{file} is a single 2D image, and the task takes volumes")
        pixels = torch.from_numpy(np.ascontiguousarray(array)).movedim(-1, 0)
        return self.fit((pixels if len(self.shape) == 4 else pixels[:, 0])[None])[0], remarks, size

    def fit(self, pixels: Tensor) -> Tensor:
        """A batch with the task's channels and size, in the dtype that it came in."""
        if pixels.shape[1:] == self.shape:
            return pixels.contiguous()
        channels, *size = self.shape
        if pixels.shape[1] != channels and not (pixels.shape[1] in (1, 3, 4) and channels in (1, 3)):
            raise InputError(f"the images have {pixels.shape[1]} channels, and the task takes {channels}")
        fitted = torch.empty(len(pixels), *self.shape, dtype=pixels.dtype)
        for source, target in zip(pixels.split(256), fitted.split(256), strict=True):
            images, white = source.float(), 255 if pixels.dtype == torch.uint8 else 1
            if images.shape[1] == 4 > channels:
                images = torch.full_like(images[:, :3], white).lerp(images[:, :3], images[:, 3:] / white)
            if images.shape[1] > channels:
                images = (images.movedim(1, -1) * torch.tensor(_LUMA)).sum(dim=-1).unsqueeze(1)
            if len(size) == 3:
                images = functional.interpolate(images, size, mode="trilinear")
            else:
                images = functional.interpolate(images, size, mode=self.interpolation, antialias=True)
            target.copy_((images.round() if white == 255 else images).clamp(0, white))
        return fitted

    def _decoded(self, file: Path, *slices: Path) -> tuple[NDArray[Any], list[str], tuple[int, ...]]:
        """Frames, height, width and channels."""
        if is_nifti(file):
            array, remarks = read_nifti(file, self.pixel_range, self.shape[0])
        elif is_dicom(file):
            array, remarks = read_dicom([file, *slices], self.pixel_range)
        else:
            return read_raster(file, self.shape[-2:], self.pixel_range)
        return array, remarks, array.shape[1:3]


def is_image(file: Path) -> bool:
    return file.name.lower().endswith(SUFFIXES + UNREADABLE) or is_nifti(file) or is_dicom(file)
