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
from coward.inputs.images import Images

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
        np.testing.assert_allclose(form.read(tmp_path / name)[0][0], values.T[:, ::-1, ::-1] / 1000, atol=1e-6)
    with pytest.raises(InputError, match="6 frames or slices, and the task takes single 2D images"):
        Format((1, 5, 4)).read(tmp_path / "plain.nii")


AXIAL = [1, 0, 0, 0, 1, 0]
BODY = np.arange(60, dtype="int16").reshape(3, 4, 5)  # from the feet up, from the front, and from the patient's right


def item(**values):
    (made := pydicom.Dataset()).update(values)
    return made


def dicom(file, stored, kind=pydicom.uid.CTImageStorage, **values):
    made = item(SOPClassUID=kind, SOPInstanceUID=pydicom.uid.generate_uid())
    made.file_meta = pydicom.dataset.FileMetaDataset(item(TransferSyntaxUID=pydicom.uid.ExplicitVRLittleEndian))
    if stored is not None:
        made.set_pixel_data(np.ascontiguousarray(stored), "MONOCHROME2", 16)
    made.update(values)
    file.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(file, enforce_file_format=True)
    return file


def values_of(file, shape):
    return (100 * Format(shape, pixel_range=[0, 100]).read(file)[0]).round().numpy()


def test_a_slice_is_the_same_as_dicom_in_any_orientation_and_as_nifti(tmp_path):
    files = [
        dicom(tmp_path / "usual.dcm", BODY[0], ImageOrientationPatient=AXIAL),
        dicom(tmp_path / "prone.dcm", BODY[0, ::-1, ::-1], ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]),
        dicom(tmp_path / "sideways.dcm", BODY[0].T, ImageOrientationPatient=[0, 0.99, 0.1, 1, 0, 0]),
        tmp_path / "slice.nii",
    ]
    nibabel.save(nibabel.Nifti1Image(BODY[:1].T, np.diag([-1.0, -1, 1, 1])), files[-1])
    assert all((values_of(file, (1, 4, 5))[0] == BODY[0]).all() for file in files)
    coronal = dicom(tmp_path / "coronal.dcm", BODY[::-1, 0], ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    nibabel.save(nibabel.Nifti1Image(BODY[:, :1].T, np.diag([-1.0, -1, 1, 1])), files[-1])
    assert all((values_of(file, (1, 3, 5))[0] == BODY[::-1, 0]).all() for file in (coronal, files[-1]))


def test_a_volume_is_the_same_as_frames_as_a_folder_of_slices_and_as_nifti(tmp_path):
    order, folder = [2, 0, 1], tmp_path / "scan"
    frames = [
        item(
            PixelValueTransformationSequence=[item(RescaleSlope=0.5**height, RescaleIntercept=0)],
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, height])],
        )
        for height in order
    ]
    groups = {"SharedFunctionalGroupsSequence": [item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])]}
    stored = np.stack([BODY[height] * 2**height for height in order])
    dicom(folder / "enhanced.dcm", stored, PerFrameFunctionalGroupsSequence=frames, **groups)
    for name, height in enumerate(order):
        place = {"ImagePositionPatient": [0, 0, height], "ImageOrientationPatient": AXIAL, "SeriesInstanceUID": "1.2"}
        dicom(folder / "patient" / f"IM{name}", BODY[height], **place)
    dicom(folder / "patient" / "report.dcm", None, pydicom.uid.BasicTextSRStorage)
    nibabel.save(nibabel.Nifti1Image(BODY.T, np.diag([-1.0, -1, 1, 1])), folder / "volume.nii")
    kind = Images(Format((1, 3, 4, 5), pixel_range=[0, 100]))
    reading = kind.read(tmp_path, ["scan", "other"])
    np.testing.assert_allclose(reading.examples.batch()[0], np.broadcast_to(BODY / 100, (3, 1, 3, 4, 5)), atol=1e-6)
    assert "not an image: 1" in next(reading.notes.lines())
    (tmp_path / "list.csv").write_text("file,label\nscan/patient,scan\n")
    np.testing.assert_allclose(
        kind.read(tmp_path / "list.csv", ["scan", "other"]).examples.batch()[0][0, 0], BODY / 100, atol=1e-6
    )


@pytest.mark.parametrize("padding", [-3024, -32768])
def test_padding_sets_no_scale(tmp_path, padding):
    stored = np.array([[padding, -1000], [-300, 400]], "int16")
    found = Format((1, 2, 2)).read(dicom(tmp_path / "ct.dcm", stored, PixelPaddingValue=padding))[0]
    assert found.flatten().tolist() == [0, 0, 0.5, 1]


def test_the_volumes_of_one_nifti_file_are_channels(tmp_path):
    nibabel.save(
        nibabel.Nifti1Image(np.stack([BODY.T, 40 + BODY.T], -1), np.diag([-1.0, -1, 1, 1])),
        file := tmp_path / "mri.nii",
    )
    assert (values_of(file, (2, 3, 4, 5)) == [BODY, 40 + BODY]).all()
    with pytest.raises(InputError, match="2 volumes, and the task's number of channels is 1"):
        values_of(file, (1, 3, 4, 5))
