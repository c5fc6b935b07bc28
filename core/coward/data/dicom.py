"""DICOM files, as frames, rows, columns and channels."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coward.data.orientation import check_size, oriented
from coward.data.scales import STRETCHED, PixelRange, between, to_unit
from coward.errors import needing

_GROUPS = (
    "PixelValueTransformationSequence",
    "FrameVOILUTSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
)
_OF_A_FRAME = (
    *("RescaleSlope", "RescaleIntercept", "ModalityLUTSequence", "ImagePositionPatient", "ImageOrientationPatient"),
    *("WindowCenter", "WindowWidth", "VOILUTFunction", "VOILUTSequence"),
    *("PhotometricInterpretation", "BitsStored", "PixelRepresentation"),
)


def is_dicom(file: Path) -> bool:
    """Scanners often write files with no suffix, or with a number for one."""
    if file.suffix.lower() in (".dcm", ".dicom", ".ima"):
        return True
    if file.suffix[1:].isalpha() or file.name.upper() == "DICOMDIR" or not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def series_of(file: Path) -> str | None:
    """What a slice shares with the others of its volume. Empty for a file that stands alone, or is damaged.

    None for a sound file of a kind that holds no image, such as a report.
    """
    with needing("medical"):
        import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            found = pydicom.dcmread(file, stop_before_pixels=True)
            if "Rows" not in found and "Image" not in found.file_meta.MediaStorageSOPClassUID.name:
                return None
            return "" if int(found.get("NumberOfFrames") or 1) > 1 else f"series {found.get('SeriesInstanceUID')}"
    except Exception:  # reading its pixels will name the cause
        return ""


def read_dicom(files: Sequence[Path], pixel_range: PixelRange) -> tuple[NDArray[Any], list[str]]:
    """One file, or the slices of a volume. With remarks on how it was read.

    It follows the standard (PS3.3, C.11): each frame's rescaling, then the first window, and then any inversion.
    """
    with needing("medical"):
        import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):  # of headers that bend the standard, as most do
            parts, frames = [], list[Any]()
            for file in files:
                found = pydicom.dcmread(file, force=True)
                if not any(name in found for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
                    raise ValueError("it is not a DICOM file with an image")
                shape = int(found.get("NumberOfFrames") or 1), found.Rows, found.Columns
                check_size((len(files), *shape, found.SamplesPerPixel))
                frames += (own := _frames(found, shape[0]))
                parts.append(_values(found, own).reshape(*shape, -1))
            order, directions = _placed(frames, stacked=len(files) > 1)
            shown, remarks = np.concatenate(parts)[order], list[str]()
            if shown.shape[-1] == 1:
                shown, remarks = _grey(shown, frames[order[0]], pixel_range)
    except Exception as error:  # pydicom raises many kinds, for a missing decoder as for a broken file
        raise ValueError(" ".join(str(error).split())[:300]) from error
    return shown if directions is None else oriented(shown, directions), remarks


def _frames(found: Any, count: int) -> list[Any]:
    """What holds for each. An enhanced image keeps that in functional groups, where pydicom does not look."""
    from pydicom import Dataset

    frames, own = [], found.get("PerFrameFunctionalGroupsSequence") or ()
    for number in range(count):
        frame = Dataset()
        frame.file_meta = found.file_meta
        frame.update({found[name].tag: found[name] for name in _OF_A_FRAME if name in found})
        for groups in (*(found.get("SharedFunctionalGroupsSequence") or ()), *own[number : number + 1]):
            for item in (item for name in _GROUPS for item in (groups.get(name) or ())[:1]):
                frame.update(item)
        frames.append(frame)
    return frames


def _values(found: Any, frames: Sequence[Any]) -> NDArray[np.float32]:
    """Colours from 0 to 1, or else the modality's own values, with NaN for what only pads the picture."""
    from pydicom import pixels

    stored = found.pixel_array
    if found.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, found)[..., :3]
        return between(colours, 0, np.iinfo(colours.dtype).max)
    if found.SamplesPerPixel > 1:
        return between(stored, 0, 2**found.BitsStored - 1)
    stored = stored.reshape(len(frames), found.Rows, found.Columns)
    values = np.stack(
        [pixels.apply_modality_lut(*pair).astype(np.float32) for pair in zip(stored, frames, strict=True)]
    )
    if isinstance(padding := found.get("PixelPaddingValue"), int):
        ends = [padding, limit if isinstance(limit := found.get("PixelPaddingRangeLimit"), int) else padding]
        low, high = sorted(end - 2**16 * (stored.dtype.kind == "i" and end >= 2**15) for end in ends)
        values[(stored >= low) & (stored <= high)] = np.nan
    return values


def _placed(frames: Sequence[Any], *, stacked: bool) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The frames' order, and the directions of the axes, as far as the file gives them."""
    order, facing = np.arange(len(frames)), frames[0].get("ImageOrientationPatient")
    positions = [frame.get("ImagePositionPatient") for frame in frames]
    plane = np.array(facing, dtype=float).reshape(2, 3)[::-1] if facing and len(facing) == 6 else None
    if plane is not None and len(frames) > 1 and all(positions):
        heights = np.array(positions, dtype=float) @ (normal := np.cross(*plane))
        if len(set(heights)) == len(frames):
            return heights.argsort(), np.vstack([normal, plane])
    if stacked:
        raise ValueError("the slices of its series do not each have a position of their own, so they make no volume")
    return order, plane


def _grey(values: NDArray[Any], frame: Any, pixel_range: PixelRange) -> tuple[NDArray[np.float32], list[str]]:
    from pydicom import pixels

    padded = np.isnan(values)
    values = np.where(padded, 0 if padded.all() else np.nanmin(values), values)
    if pixel_range:
        shown, remark = to_unit(values, pixel_range)
    elif frame.get("VOILUTSequence"):
        white, remark = 2 ** frame.VOILUTSequence[0].LUTDescriptor[2] - 1, "read through its own lookup table"
        shown = between(pixels.apply_voi(values.round().astype(int), frame), 0, white)
    elif frame.get("WindowWidth") is not None and frame.get("WindowCenter") is not None:
        black, white = pixels.apply_windowing(np.array([-1e30, 1e30]), frame)
        shown, remark = between(pixels.apply_windowing(values, frame), black, white), "read through its own window"
    else:
        shown, remark = between(values, values.min(), values.max()), STRETCHED
    shown = 1 - shown if frame.PhotometricInterpretation == "MONOCHROME1" else shown
    return np.where(padded, np.float32(0), shown), [remark]
