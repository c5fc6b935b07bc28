"""Images as people really keep them give the clean file's result, or an error that names the file."""

import gzip
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from coward import InputError
from coward.data import Shard, load_images
from coward.data.official import fetch
from coward.data_sets import DATA_SETS
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import train

CLASSES = ["cat", "crème brûlée", "dog"]
GREY = (np.arange(64).reshape(8, 8) * 4).astype(np.uint8)
PIXELS = np.random.default_rng(0).integers(256, size=(6, 3, 8, 8), dtype=np.uint8)
LABELS = np.array([0, 1, 2, 2, 1, 0])


def read(path, **options):
    return load_images(path, **{"name": "mine:task", "shape": (3, 8, 8), "classes": CLASSES} | options)


def put(file, image=None, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(GREY)).save(file, **options)


def test_labels_come_from_the_class_list_when_a_site_lacks_classes(tmp_path):
    put(tmp_path / "dog/1.png")
    assert read(tmp_path).labels.tolist() == [2]


def test_litter_and_other_spellings_make_no_difference(tmp_path):
    put(tmp_path / "Dog/A.PNG")
    put(tmp_path / unicodedata.normalize("NFD", "Crème_Brûlée") / "visit 1" / "b.png")
    (tmp_path / "cat").mkdir()
    for litter in (".DS_Store", "Dog/Thumbs.db", "Dog/._A.PNG", "__MACOSX/Dog/A.PNG", "notes.txt"):
        (tmp_path / litter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / litter).write_bytes(b"\0litter")
    assert sorted(read(tmp_path).labels.tolist()) == [1, 2]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"image": Image.fromarray(GREY).rotate(90), "exif": exif}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("grey.png", {}),
        ("palette.png", {"image": Image.fromarray(GREY).convert("P")}),
        ("alpha.png", {"image": Image.fromarray(GREY).convert("RGBA")}),
        ("print.tif", {"image": Image.fromarray(GREY).convert("CMYK")}),
        ("deep.png", {"image": Image.fromarray(GREY.astype(np.uint16) * 257)}),
        ("larger.bmp", {"image": Image.fromarray(GREY.repeat(3, 0).repeat(5, 1))}),
        ("turned.JPG", turned() | {"quality": 100}),
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, name, form):
    put(tmp_path / "cat" / name, **form)
    assert np.abs(255 * read(tmp_path).batch()[0][0].numpy() - GREY).max() <= (6.1 if "larger" in name else 2.1)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": PIXELS, "y": LABELS},
        {"x": PIXELS.transpose(0, 2, 3, 1), "y": LABELS[:, None]},
        {"x": PIXELS / 255, "y": np.eye(3)[LABELS]},
        {"X": PIXELS.astype(np.float32), "Y": np.array(CLASSES)[LABELS]},
        {"x_train": PIXELS, "y_train": LABELS.astype(float), "x_test": PIXELS[:1], "y_test": LABELS[:1]},
    ],
)
def test_every_form_of_array_gives_the_same_images(tmp_path, arrays):
    np.savez(tmp_path / "images.npz", **arrays)
    images, labels = read(tmp_path / "images.npz").batch()
    torch.testing.assert_close(images, torch.from_numpy(PIXELS) / 255)
    assert labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": PIXELS, "y": LABELS + 1}, "label 3"),
        ({"x": PIXELS / 128 - 1, "y": LABELS}, "pixel values"),
        ({"x": PIXELS * np.nan, "y": LABELS}, "pixel values"),
        ({"x": PIXELS, "y": LABELS[:2]}, "one label for each image"),
        ({"images": PIXELS}, "found images"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "cannot read its arrays"),
    ],
)
def test_a_wrong_array_names_the_file_and_the_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "images.npz", **arrays)
    with pytest.raises(InputError, match=f"images.npz.*{cause}"):
        read(tmp_path / "images.npz")


def test_a_wrong_folder_names_the_file_and_the_cause(tmp_path):
    with pytest.raises(InputError, match="no images here"):
        read(tmp_path)
    put(tmp_path / "dogs/1.png")
    with pytest.raises(InputError, match=r"'dogs'.*did you mean dog"):
        read(tmp_path)
    (tmp_path / "dogs").rename(tmp_path / "dog")
    (tmp_path / "dog/2.jpg").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"dog/2\.jpg"):
        read(tmp_path)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    put(tmp_path / "dog/1.png", Image.new("1", (14_000, 14_000)))
    with pytest.raises(InputError, match=r"dog/1\.png.*exceeds limit"):
        read(tmp_path)


def test_a_folder_with_both_splits_gives_the_one_asked_for(tmp_path):
    put(tmp_path / "train/cat/1.png")
    put(tmp_path / "test/dog/1.png")
    assert [read(tmp_path, split=split).labels.tolist() for split in ("train", "test")] == [[0], [2]]


def test_shards_are_disjoint_and_complete(tmp_path):
    np.savez(tmp_path / "images.npz", x=PIXELS, y=LABELS)
    parts = [read(tmp_path / "images.npz", shard=Shard.parse(f"{number}/4")).inputs for number in range(1, 5)]
    assert sorted(torch.cat(parts).tolist()) == sorted(PIXELS.tolist())


def official(path, name):
    return load_images(path, name=name, shape=DATA_SETS[name].shape, classes=DATA_SETS[name].classes)


@pytest.mark.parametrize(
    ("name", "stem"), [("mnist", "train"), ("fashion-mnist", "train"), ("emnist", "emnist-mnist-train")]
)
def test_official_idx_files(tmp_path, name, stem):
    images = np.random.default_rng(0).integers(256, size=(6, 28, 28), dtype=np.uint8)
    stored = images.transpose(0, 2, 1) if name == "emnist" else images
    for part, array in (("images-idx3", stored), ("labels-idx1", LABELS.astype(np.uint8))):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        (tmp_path / f"{stem}-{part}-ubyte.gz").write_bytes(gzip.compress(content))
    found = official(tmp_path, name)
    assert (found.inputs[:, 0].tolist(), found.labels.tolist()) == (images.tolist(), LABELS.tolist())


@pytest.mark.parametrize(
    ("name", "file", "head"), [("cifar10", "data_batch_1.bin", [7]), ("cifar100", "train.bin", [3, 7])]
)
def test_official_cifar_files(tmp_path, name, file, head):
    (tmp_path / file).write_bytes(bytes(head + [10] * 1024 + [20] * 1024 + [30] * 1024))
    found = official(tmp_path, name)
    assert (found.inputs[0, :, 0, 0].tolist(), found.labels.tolist()) == ([10, 20, 30], [7])


@pytest.mark.parametrize(
    ("task", "model"),
    [(task, "resnet8") for task in DATA_SETS]
    + [(task, model) for task in ("cifar10", "mnist") for model in ("resnet8-quick", "cnn-gn", "vit-mini")]
    + [("cifar10", "resnet18-paper"), ("mnist", "resnet18")],
)
def test_each_built_in_task_trains_even_on_one_image(tmp_path, task, model):
    network = load_task(task, model).network("cpu")
    np.savez(tmp_path / "one.npz", x=PIXELS[:1], y=LABELS[:1])
    recipe = Recipe(epochs=1, augmentation=DATA_SETS[task].augmentation)
    assert 0 < train(network, official(tmp_path / "one.npz", task), recipe, rate=0.01) < 20
    if model == "resnet18-paper":
        assert round(sum(parameter.numel() for parameter in network.model.parameters()) / 1e5) == 28


def test_sites_that_share_a_cache_download_one_after_the_other(monkeypatch):
    inside, most = [], []

    def download(*arguments, **options):
        inside.append(1)
        time.sleep(0.05)
        most.append(len(inside))
        inside.pop()

    monkeypatch.setattr("coward.data.official._through_torchvision", download)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fetch, ["mnist"] * 3, ["train"] * 3))
    assert most == [1] * 3
