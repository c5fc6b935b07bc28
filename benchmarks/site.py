"""A site's training, beside a plain PyTorch loop on the same model and files, in the same precision."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks.figures import Figure, fastest, seconds
from coward.network.devices import has_native_bfloat16
from coward.recipe import Recipe
from coward.tasks import Task, load_task
from coward.training import train
from coward.training.features import KeptFeatures

SIZES, SIDE, ROUNDS = (96, 960), 64, 10
CLASSES = ["a", "b", "c"]
RECIPE = Recipe(epochs=1, batch_size=32, rate=0.001)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PLAIN = "a plain loop"


def epochs() -> Iterator[Figure]:
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            task, loader = _images(Path(folder), count, "full")
            yield _epoch(f"An epoch of `resnet18` on {count} JPEG files", task, Path(folder), loader)
            task, file, loader = _texts(Path(folder), count)
            yield _epoch(f"An epoch of MiniLM under LoRA on {count} texts", task, file, loader)


def heads() -> Iterator[Figure]:
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            yield _head(Path(folder), count)


def _head(folder: Path, count: int) -> Figure:
    task, loader = _images(folder, count, "head")
    network, data, plain = task.network("cpu"), task.read(folder).examples, _plain_epoch(task, loader)

    def ours() -> None:
        kept = KeptFeatures(network, 1e9, network.largest_batch)
        for _ in range(ROUNDS):
            head, (features,) = kept.of(data)
            train(head, features, Recipe(batch_size=RECIPE.batch_size), rate=RECIPE.rate)

    plain()
    theirs = seconds(lambda: [plain() for _ in range(ROUNDS * Recipe.epochs)])
    return Figure(
        f"Ten rounds of `tune=head` on {count} JPEG files", seconds(ours), f"{PLAIN} on the whole model", theirs, 0.15
    )


def _epoch(what: str, task: Task, path: Path, loader: Iterable[Any]) -> Figure:
    network, data = task.network("cpu"), task.read(path).examples
    ours = fastest(lambda: train(network, data, RECIPE, rate=RECIPE.rate))
    return Figure(what, ours, PLAIN, fastest(_plain_epoch(task, loader)), 1.05)


def _plain_epoch(task: Task, loader: Iterable[Any]) -> Callable[[], None]:
    model = task.model().train()
    optimiser = torch.optim.SGD(
        [item for item in model.parameters() if item.requires_grad], RECIPE.rate, 0.9, weight_decay=5e-4
    )

    def epoch() -> None:
        for inputs, labels in loader:
            optimiser.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, has_native_bfloat16(torch.device("cpu"))):
                logits = model(inputs) if torch.is_tensor(inputs) else model(**inputs).logits
            functional.cross_entropy(logits.float(), labels).backward()
            optimiser.step()

    return epoch


def _images(folder: Path, count: int, tune: str) -> tuple[Task, Iterable[Any]]:
    chance = np.random.default_rng(count)
    for number in range(count):
        (place := folder / CLASSES[number % 3]).mkdir(exist_ok=True)
        coarse = Image.fromarray(chance.integers(256, size=(12, 16, 3), dtype="uint8"))
        coarse.resize((320, 240), Image.Resampling.BICUBIC).save(place / f"{number}.jpg")
    steps = [transforms.Resize((SIDE, SIDE)), transforms.ToTensor(), transforms.Normalize([0.45] * 3, [0.23] * 3)]
    loader = DataLoader(datasets.ImageFolder(folder, transforms.Compose(steps)), RECIPE.batch_size, shuffle=True)
    return load_task("resnet18", classes=CLASSES, image_size=[SIDE], tune=tune), loader


def _texts(folder: Path, count: int) -> tuple[Task, Path, Iterable[Any]]:
    from transformers import AutoTokenizer

    chance, words = (
        np.random.default_rng(count),
        ["the", "ward", "was", "quiet", "and", "every", "patient", "slept", "well", "until", "morning"],
    )
    rows = [(" ".join(chance.choice(words, int(chance.lognormal(2.7, 0.5)))), number % 3) for number in range(count)]
    with (file := folder / "texts.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("text", "label"), *rows])
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)

    def collate(batch: list[tuple[str, int]]) -> tuple[Any, torch.Tensor]:
        texts, labels = zip(*batch, strict=True)
        return tokenizer(list(texts), padding=True, truncation=True, max_length=128, return_tensors="pt"), torch.tensor(
            labels
        )

    return (
        load_task(ENCODER, classes=CLASSES, tune="lora"),
        file,
        DataLoader(rows, RECIPE.batch_size, shuffle=True, collate_fn=collate),
    )
