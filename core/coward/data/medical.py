"""DICOM and NIfTI files. Each reader gives frames, height, width and channels, with remarks on how it read them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coward.data.scales import STRETCHED, PixelRange, between, to_unit
from coward.errors import needing

MOST_VALUES = 2**29


def is_dicom(file: Path) -> bool:
    """Scanners often write files with no suffix, or with a number for one."""
    if file.suffix.lower() in (".dcm", ".dicom", ".ima"):
        return True
    if file.suffix[1:].isalpha() or file.name.upper() == "DICOMDIR" or not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def is_nifti(file: Path) -> bool:
    return file.name.lower().endswith((".nii", ".nii.gz"))


def read_dicom(file: Path, pixel_range: PixelRange) -> tuple[NDArray[Any], list[str]]:
    """The standard's pipeline (PS3.3, C.11): the modality's rescaling, the first window, and then any inversion."""
    with needing("medical"):
        import pydicom
        from pydicom import pixels

    try:
        with warnings.catch_warnings(action="ignore"):  # of headers that bend the standard, as most do
            found = pydicom.dcmread(file, force=True)
            if not any(name in found for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
                raise ValueError("it is not a DICOM file with an image")
            _check_size((found.Rows, found.Columns, int(found.get("NumberOfFrames") or 1), found.SamplesPerPixel))
            values, photometric = found.pixel_array, found.PhotometricInterpretation
            if photometric == "PALETTE COLOR":
                values = pixels.apply_color_lut(values, found)[..., :3]
                shown, remarks = between(values, 0, np.iinfo(values.dtype).max), list[str]()
            elif found.SamplesPerPixel > 1:
                shown, remarks = between(values, 0, 2**found.BitsStored - 1), []
            else:
                shown, remarks = _grey(values, found, pixel_range)
                shown = (1 - shown if photometric == "MONOCHROME1" else shown)[..., None]
    except Exception as error:  # pydicom raises many kinds, for a missing decoder as for a broken file
        raise ValueError(" ".join(str(error).split())[:300]) from error
    return shown.reshape(-1, *shown.shape[-3:]), remarks


def _grey(stored: NDArray[Any], found: Any, pixel_range: PixelRange) -> tuple[NDArray[np.float32], list[str]]:
    from pydicom import pixels

    # An enhanced image keeps these in functional groups, where pydicom's functions do not look.
    for groups in (
        *found.get("SharedFunctionalGroupsSequence", ()),
        *found.get("PerFrameFunctionalGroupsSequence", ())[:1],
    ):
        for item in (*groups.get("PixelValueTransformationSequence", ()), *groups.get("FrameVOILUTSequence", ())[:1]):
            found.update(item)
    values = pixels.apply_modality_lut(stored, found)
    if pixel_range:
        shown, remark = to_unit(values, pixel_range)
        return shown, [remark]
    if found.get("VOILUTSequence"):
        white = 2 ** found.VOILUTSequence[0].LUTDescriptor[2] - 1
        return between(pixels.apply_voi(values.round().astype(int), found), 0, white), [
            "read through its own lookup table"
        ]
    if found.get("WindowWidth") is not None and found.get("WindowCenter") is not None:
        black, white = pixels.apply_windowing(np.array([-1e30, 1e30]), found)
        return between(pixels.apply_windowing(values, found), black, white), ["read through its own window"]
    return between(values, values.min(), values.max()), [STRETCHED]


def read_nifti(file: Path, pixel_range: PixelRange) -> tuple[NDArray[Any], list[str]]:
    """Rescaled, and turned to one orientation: slices from the feet up, the front at the top, the left on the left."""
    with needing("medical"):
        import nibabel

    try:
        opened: Any = nibabel.load(file)
        _check_size(opened.shape)
        if np.prod(opened.shape[3:]) > 1:
            raise ValueError(f"it holds {np.prod(opened.shape[3:])} volumes; save each in a file of its own")
        values = np.atleast_3d(opened.get_fdata(dtype=np.float32)).reshape((*opened.shape, 1, 1)[:3])
        values = nibabel.apply_orientation(values, nibabel.io_orientation(opened.affine))
    except Exception as error:  # nibabel's own kinds, and zlib's
        raise ValueError(" ".join(str(error).split())[:300]) from error
    # NaN marks what lies outside a mask. A single slice may lie in any plane.
    values = np.nan_to_num(values, nan=float(np.nanmin(values)), posinf=np.nan, neginf=np.nan)
    values = np.atleast_2d(values.squeeze())[..., None] if 1 in values.shape else values
    window = float(opened.header["cal_min"]), float(opened.header["cal_max"])
    if window[0] < window[1] and not pixel_range:
        shown, remark = between(values, *window), "read through its own window"
    else:
        shown, remark = to_unit(values, pixel_range)
    return shown.transpose(2, 1, 0)[:, ::-1, :, None], [remark]


def _check_size(shape: tuple[int, ...]) -> None:
    if (count := np.prod(shape, dtype=float)) > MOST_VALUES:
        raise ValueError(f"it has {count:,.0f} values, and the limit is {MOST_VALUES:,}")
