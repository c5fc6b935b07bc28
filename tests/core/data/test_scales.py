"""Deep, transparent and passed-over images: the picture reaches the model, and the site is told how."""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from coward import InputError
from coward.data.examples import Stored
from coward.data.pictures import Format
from coward.data.rasters import read_raster
from coward.inputs.images import Images
from coward.inputs.inventory import inventory

RAMP, CLASSES = np.arange(256).reshape(16, 16), ["a", "b"]


def put(file, pixels, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file, **options)


def read(path, pixel_range=None, **options):
    kind = Images(Format((1, 16, 16), pixel_range=pixel_range))
    reading = kind.read(path, CLASSES, **options)
    return *reading.examples.batch(), "\n".join(inventory(reading, kind, CLASSES))


@pytest.mark.parametrize(
    ("pixels", "said"),
    [
        ((RAMP * 257).astype("uint16"), "16-bit"),
        ((RAMP / 255).astype("float32"), "from 0 to 1"),
        ((RAMP * 8 - 1000).astype("int32"), "stretched"),
    ],
)
def test_every_depth_gives_the_same_picture_on_a_stated_scale(tmp_path, pixels, said):
    put(tmp_path / "a/1.tif", pixels)
    images, _, lines = read(tmp_path)
    np.testing.assert_allclose(images[0, 0], RAMP / 255, atol=1e-3)
    assert said in lines


@pytest.mark.parametrize(("pixel_range", "white"), [([0, 4095], 4095), ([0, 16383], 16383)])
def test_a_dim_and_a_bright_site_share_one_scale(tmp_path, pixel_range, white):
    for site, gain in {"dim": 4, "bright": 16}.items():
        put(tmp_path / site / "a/1.png", pixels := (RAMP * gain).astype("uint16"))
        np.savez(tmp_path / f"{site}.npz", x=pixels[None], y=[0])
        for path in (tmp_path / site, tmp_path / f"{site}.npz"):
            np.testing.assert_allclose(read(path, pixel_range)[0][0, 0], pixels / white, atol=1e-6)


@pytest.mark.parametrize("peak", [255, 4095])
def test_a_file_that_may_use_fewer_than_its_16_bits_is_not_guessed_at(tmp_path, peak):
    put(tmp_path / "a/1.png", (RAMP * peak / 255).round().astype("uint16"))
    with pytest.raises(InputError, match=r"1\.png: its values end at .*pixel_range=0,4095"):
        read(tmp_path)
    np.testing.assert_allclose(read(tmp_path, [0, peak])[0][0, 0], RAMP / 255, atol=1e-3)


def test_deep_colours_keep_their_low_byte(tmp_path):
    def chunk(kind, content):
        return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

    colours = np.dstack([RAMP * 16, RAMP, 4095 - RAMP]).astype(">u2")
    header, rows = struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0), b"".join(b"\0" + row.tobytes() for row in colours)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    found = Format((3, 16, 16), pixel_range=[0, 4095]).read(tmp_path / "deep.png")[0]
    np.testing.assert_allclose(found.permute(1, 2, 0), colours / 4095, atol=1e-6)


def test_a_huge_image_is_made_smaller_before_it_is_copied_and_stays_upright(tmp_path):
    (picture := Image.new("1", (7000, 5000))).paste(1, (0, 0, 3500, 5000))
    (turned := Image.Exif())[274] = 3
    picture.save(tmp_path / "huge.png", exif=turned)
    values, _, size = read_raster(tmp_path / "huge.png", (16, 16), None)
    assert size == (5000, 7000) and values.size < 200_000 and (values[0, 0, 0, 0], values[0, 0, -1, 0]) == (0, 255)


def test_ink_on_a_transparent_ground_is_read_as_on_white_paper(tmp_path):
    drawing = np.dstack([0 * RAMP] * 3 + [RAMP]).astype("uint8")
    put(tmp_path / "files/a/1.png", drawing)
    np.savez(tmp_path / "arrays.npz", x=drawing[None], y=[0])
    for path in ("files", "arrays.npz"):
        np.testing.assert_allclose(read(tmp_path / path)[0][0, 0], 1 - RAMP / 255, atol=0.005)


def test_the_inventory_counts_classes_and_names_what_was_passed_over_or_blank(tmp_path):
    put(tmp_path / "a/fine.png", RAMP.astype("uint8"))
    put(tmp_path / "a/empty.png", np.full((16, 16), 7, "uint8"))
    put(tmp_path / "b/pages.tif", RAMP.astype("uint8"), save_all=True, append_images=[Image.new("L", (16, 16))])
    put(tmp_path / "loose.png", RAMP.astype("uint8"))
    (tmp_path / "b/report.pdf").touch()
    first, *rest = read(tmp_path)[2].splitlines()
    assert first == "read 3 images: 2 of class a, 1 of class b"
    expected = {
        "blank": "empty.png",
        "first frame": "pages.tif",
        "no class folder": "loose.png",
        "not an image": "report.pdf",
    }
    assert len(rest) == 4 and all(any(why in line and name in line for line in rest) for why, name in expected.items())


@pytest.mark.parametrize("names", ["x_train y_train x_val y_val", "train_images train_labels val_images val_labels"])
def test_a_held_out_part_is_never_the_training_part(tmp_path, names):
    arrays = dict(
        zip(names.split(), [RAMP[None].astype("uint8"), [[0]], RAMP[None].astype("uint8"), [[1]]], strict=True)
    )
    np.savez(tmp_path / "both.npz", **arrays)
    assert [read(tmp_path / "both.npz", split=split)[1].item() for split in ("train", "validation", "test")] == [
        0,
        1,
        1,
    ]
    np.savez(tmp_path / "one.npz", **dict(list(arrays.items())[:2]))
    put(tmp_path / "folder/train/a/1.png", RAMP.astype("uint8"))
    for path in ("one.npz", "folder"):
        with pytest.raises(InputError, match="training data alone"):
            read(tmp_path / path, split="validation")


def test_labels_in_a_csv_beside_a_flat_folder(tmp_path):
    for name in ("1.png", "2.png", "unlisted.png"):
        put(tmp_path / "scans" / name, RAMP.astype("uint8"))
    (tmp_path / "labels.csv").write_text("File;Label\nscans\\1.png;B\n2.png;a\n")
    for path in (tmp_path, tmp_path / "labels.csv"):
        _, labels, lines = read(path)
        assert labels.tolist() == [1, 0] and "unlisted.png" in lines
    (tmp_path / "labels.csv").write_text("file,label\n1.png,a\n3.png,b\n")
    with pytest.raises(InputError, match=r"labels\.csv, row 3, column 'file': no file '3\.png'"):
        read(tmp_path)


@pytest.mark.parametrize("workers", [0, 1])
def test_images_stay_on_disk_until_their_batch_is_due(tmp_path, workers):
    for number in range(4):
        put(tmp_path / f"a/{number}.png", np.full((16, 16), number, "uint8"))
    examples = Images(Format((1, 16, 16))).read(tmp_path, CLASSES).examples
    put(tmp_path / "a/3.png", np.full((16, 16), 255, "uint8"))
    streamed = type(examples)(Stored(examples.inputs.read, examples.inputs.rows, workers), examples.labels)
    batches = streamed.batches([torch.tensor([3, 0]), torch.tensor([1])])
    assert [(255 * images[:, 0, 0, 0]).round().tolist() for images, _ in batches] == [[255, 0], [1]]
