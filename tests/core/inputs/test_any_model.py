"""`Task(example=..., loss=...)`: models that are no image classifiers train, and are defended."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from coward import Coward, Task
from coward.recipe import Recipe
from coward.training import train
from coward.training.evaluation import evaluate

X = np.random.default_rng(0).normal(size=(64, 6)).astype("float32")
PICTURES, VOLUMES = np.tile(X[:, None, None, :], (1, 1, 6, 1)), np.tile(X[:, None, None, None, :], (1, 1, 3, 3, 1))


def dense(outputs):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(16), nn.ReLU(), nn.Linear(16, outputs))


class ByKeyword(nn.Sequential):
    def forward(self, left, right):
        return {"logits": super().forward(torch.cat([left, right], dim=1))}


class ByDict(nn.Sequential):
    def forward(self, batch):
        return super().forward(torch.cat([batch["left"], batch["right"]], dim=1))


def convolutions(outputs):
    return nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, outputs, 1))


HALVES = {"left": X[:, :2], "right": X[:, 2:]}
CASES = {
    "one logit": (lambda: dense(1), {"x": X}, (X[:, 0] > 0).astype(int), None),
    "one logit, own loss": (lambda: dense(1), {"x": X}, (X[:, 0] > 0).astype(int), nn.BCEWithLogitsLoss()),
    "several labels": (lambda: dense(3), {"x": X}, (X[:, :3] > 0).astype(int), nn.BCEWithLogitsLoss()),
    "regression": (lambda: dense(1), {"x": X}, X[:, 0].astype("float64"), functional.mse_loss),
    "regression on images": (lambda: dense(2), {"x": PICTURES}, X[:, :2], functional.mse_loss),
    "volumes": (lambda: dense(2), {"x": (VOLUMES > 0).astype("uint8") * 255}, (X[:, 0] > 0).astype(int), None),
    "segmentation": (lambda: convolutions(2), {"x": PICTURES}, (PICTURES[:, 0] > 0).astype("uint8"), None),
    "keywords": (lambda: ByKeyword(*dense(2)), HALVES, (X[:, 0] > 0).astype(int), None),
    "a dict": (lambda: ByDict(*dense(2)), HALVES, (X[:, 0] > 0).astype(int), None),
}


@pytest.mark.parametrize("name", CASES)
def test_it_learns_and_a_site_can_be_withdrawn(name, tmp_path):
    torch.manual_seed(0)
    model, inputs, targets, loss = CASES[name]
    example = {key: torch.from_numpy(array[:1]).float() for key, array in inputs.items()}
    task = Task(model=model, example=example.get("x", example), loss=loss)
    np.savez(tmp_path / "data.npz", **inputs, y=targets)
    network, data = task.network("cpu"), task.read(tmp_path / "data.npz").examples
    guard, state = Coward(network.model, example=task.example, loss=loss, key=bytes(16)), network.state()
    before = evaluate(network, data).loss
    for _ in range(3):
        broadcast, states = guard.plant(state), {}
        for site in range(4):
            network.load(broadcast)
            train(
                network,
                data[site::4],
                Recipe(batch_size=8, epochs=3, augmentation="crop-flip" if "seg" in name else "none"),
                rate=0.3 if "logit" in name or "labels" in name else 0.03,
            )
            states[str(site)] = network.state()
        state = guard.aggregate(states, guard.inspect(states))
    network.load(guard.clean(state))
    assert evaluate(network, data).loss < 0.8 * before
    assert guard.watermark_strength is None and "no watermark applies" in guard.protection["collision"]
    assert not all(tensor.equal(state[key]) for key, tensor in guard.withdraw("0", state).items())
