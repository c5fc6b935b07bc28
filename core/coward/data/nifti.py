"""NIfTI files, as frames, rows, columns and channels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coward.data.orientation import check_size, oriented
from coward.data.scales import PixelRange, between, to_unit
from coward.errors import needing

_TO_DICOM = np.array([-1, -1, 1])  # NIfTI's axes point to the right, the front and the head


def is_nifti(file: Path) -> bool:
    return file.name.lower().endswith((".nii", ".nii.gz"))


def read_nifti(file: Path, pixel_range: PixelRange, channels: int) -> tuple[NDArray[Any], list[str]]:
    """Rescaled, and with remarks on how it was read. Several volumes in one file are the task's `channels`."""
    with needing("medical"):
        import nibabel

    try:
        opened: Any = nibabel.load(file)
        check_size(opened.shape)
        if (volumes := int(np.prod(opened.shape[3:]))) not in (1, channels):
            raise ValueError(f"it holds {volumes} volumes, and the task's number of channels is {channels}")
        values = opened.get_fdata(dtype=np.float32).reshape(*(*opened.shape, 1, 1)[:3], volumes)
    except Exception as error:  # nibabel's own kinds, and zlib's
        raise ValueError(" ".join(str(error).split())[:300]) from error
    directions = opened.affine[:3, :3].T * _TO_DICOM
    if 1 in values.shape[:3]:  # a single slice may lie in any plane
        flat = 2 - values.shape[2::-1].index(1)
        values, directions = np.moveaxis(values, flat, 0), np.delete(directions, flat, axis=0)
    values = np.nan_to_num(values, nan=float(np.nanmin(values)), posinf=np.nan, neginf=np.nan)  # NaN is outside a mask
    values, window = oriented(values, directions), (float(opened.header["cal_min"]), float(opened.header["cal_max"]))
    if window[0] < window[1] and not pixel_range:
        return between(values, *window), ["read through its own window"]
    shown, remarks = zip(*(to_unit(values[..., channel], pixel_range) for channel in range(volumes)), strict=True)
    return np.stack(shown, axis=-1), list(remarks)
