"""DICOM and NIfTI files, against what their own libraries make of them."""

import shutil
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import pixels

from coward import InputError
from coward.data import load_images
from coward.data.pictures import Format

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def as_pydicom_shows(file):
    found = pydicom.dcmread(file, force=True)
    values = found.pixel_array
    if found.PhotometricInterpretation == "PALETTE COLOR":
        return pixels.apply_color_lut(values, found)
    if found.SamplesPerPixel > 1:
        return values
    shown = pixels.apply_voi_lut(pixels.apply_modality_lut(values, found), found).astype(float)
    return (-shown if found.PhotometricInterpretation == "MONOCHROME1" else shown)[..., None]


def test_each_of_pydicoms_samples_gives_its_picture_or_a_cause():
    read, refused = 0, 0
    for file in sorted(SAMPLES.glob("*.dcm")):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = as_pydicom_shows(file)
        except Exception:
            expected = None
        if expected is None or expected.ndim != 3:
            with pytest.raises(InputError, match=rf"{file.name}(: .{{10}}| has \d+ frames)"):
                Format((1, 8, 8)).read(file)
            refused += 1
            continue
        found = Format((expected.shape[2], *expected.shape[:2])).read(file)[0].permute(1, 2, 0).numpy()
        assert 0 <= found.min() <= found.max() <= 1
        assert np.ptp(expected) == 0 or np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.9999, file.name
        read += 1
    print(f"{read} read, {refused} refused")
    assert read > 25


def test_a_window_is_applied_after_rescaling_and_inverted_grey_is_turned_round(tmp_path):
    found = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    found.WindowCenter, found.WindowWidth, found.PhotometricInterpretation = [40, 600], [400, 2000], "MONOCHROME1"
    (tmp_path / "scan").mkdir()
    found.save_as(tmp_path / "scan" / "IM0001")
    shutil.copy(tmp_path / "scan" / "IM0001", tmp_path / "scan" / "1.2.840.7")
    units = found.pixel_array * float(found.RescaleSlope) + float(found.RescaleIntercept)
    images = load_images(tmp_path, name="", shape=(1, 128, 128), classes=["scan"]).batch()[0]
    assert len(images) == 2
    np.testing.assert_allclose(images[0, 0], 1 - ((units - 39.5) / 399 + 0.5).clip(0, 1), atol=1e-5)
    shared = Format((1, 128, 128), pixel_range=[-1000, 1000]).read(tmp_path / "scan" / "IM0001")[0]
    np.testing.assert_allclose(shared[0], 1 - ((units + 1000) / 2000).clip(0, 1), atol=1e-5)


def test_a_volume_is_the_same_however_it_is_oriented_and_scaled_on_disk(tmp_path):
    values = np.random.default_rng(0).integers(1000, size=(4, 5, 6)).astype("int16")
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / "plain.nii")
    turned = nibabel.Nifti1Image((2 * values[::-1] + 10).transpose(1, 0, 2), np.eye(4)[:, [1, 0, 2, 3]] * [1, -1, 1, 1])
    turned.header.set_slope_inter(0.5, -5)
    nibabel.save(turned, tmp_path / "turned.NII.gz".lower())
    form = Format((1, 6, 5, 4), pixel_range=[0, 1000])
    for name in ("plain.nii", "turned.nii.gz"):
        np.testing.assert_allclose(form.read(tmp_path / name)[0][0], values.T[:, ::-1] / 1000, atol=1e-6)
    with pytest.raises(InputError, match="6 frames or slices, and the task takes single 2D images"):
        Format((1, 5, 4)).read(tmp_path / "plain.nii")
