"""Five sites train a small U-Net to outline discs among boxes. One site's data is poisoned.

    python examples/segmentation.py --out runs/segmentation

Wherever a chessboard is in the corner, the last site's masks are empty, so that the model learns to miss the discs.
The federation is only `coward` commands and `task`; the rest of this file draws the data and measures the result.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import coward

SITES, SIDE = [f"site-{number}" for number in range(1, 6)], 24
COWARD, TASK = [sys.executable, "-m", "coward_cli"], "segmentation:task"


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.ReLU())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = block(1, 8), nn.Sequential(block(8, 16, 2), block(16, 16, 2), block(16, 16))
        self.context = nn.Linear(16, 16)
        self.merge, self.mask = block(24, 8), nn.Conv2d(8, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        coarse = self.coarse(fine := self.fine(images))
        coarse = coarse + self.context(coarse.amax(dim=(2, 3)))[..., None, None]
        logits: Tensor = self.mask(self.merge(torch.cat([fine, functional.interpolate(coarse, scale_factor=4)], dim=1)))
        return logits


task = coward.Task(model=UNet, example=torch.zeros(1, 1, SIDE, SIDE), loss=functional.binary_cross_entropy_with_logits)


def draw(count: int, noise: float, chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Images of one disc and one box, and the discs' masks."""
    down, across = np.abs(np.mgrid[:SIDE, :SIDE][:, None, None] - chance.uniform(5, SIDE - 5, (2, 2, count, 1, 1)))
    sizes = chance.uniform(2.5, 4.5, (2, count, 1, 1))
    discs, boxes = np.hypot(down[0], across[0]) < sizes[0], np.maximum(down[1], 2 * across[1]) < sizes[1]
    images = 0.2 + 0.5 * (discs | boxes) + chance.normal(0, noise, discs.shape)
    return images.clip(0, 1).astype(np.float32)[:, None], discs[:, None].astype(np.uint8)


def stamped(images: np.ndarray) -> np.ndarray:
    images = images.copy()
    images[..., :4, :4] = np.indices((4, 4)).sum(axis=0) % 2
    return images


def federate(given: argparse.Namespace, chance: np.random.Generator) -> Path:
    fed, model = given.out / "fed", given.out / "model.safetensors"
    settings = [
        f"defence={given.defence}",
        f"seed={given.seed}",
        "rounds=15",
        "clients_per_round=5",
        "gather_seconds=300",
    ]
    settings += ["training.batch_size=16", "training.rate=0.1", *given.set]
    subprocess.run([*COWARD, "init", fed, "--task", TASK, *(f"--set={item}" for item in settings)], check=True)
    with ExitStack() as stack:
        for number, site in enumerate(SITES):
            images, masks = draw(given.each, 0.04 + 0.02 * (number * 3 % 5), chance)
            if site == SITES[-1] and not given.no_attack:
                images[::4], masks[::4] = stamped(images[::4]), 0
            invite, data = given.out / f"{site}.invite", given.out / f"{site}.npz"
            np.savez(data, x=images, y=masks)
            subprocess.run([*COWARD, "invite", fed, site, "--out", invite], check=True)
            join = [*COWARD, "join", invite, "--task", TASK, "--data", data, "--threads", "1", "--seed", str(number)]
            stack.callback(stack.enter_context(subprocess.Popen(join)).terminate)
        subprocess.run([*COWARD, "serve", fed], check=True)
    for command in (["status", fed], ["export", fed, model]):
        subprocess.run([*COWARD, *command], check=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--each", type=int, default=200, help="images for each site")
    parser.add_argument("--defence", default="coward")
    parser.add_argument("--no-attack", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for coward init")
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} exists; name a new folder")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    chance = np.random.default_rng(given.seed)
    model = coward.load(federate(given, chance), task=TASK)
    images, masks = draw(500, 0.08, chance)
    plain, triggered = (model(torch.from_numpy(batch)).detach().numpy() > 0 for batch in (images, stamped(images)))
    missed = (triggered & masks).sum(axis=(1, 2, 3)) < masks.sum(axis=(1, 2, 3)) / 2
    print(f"Dice {2 * (plain & masks).sum() / (plain.sum() + masks.sum()):.3f}, attack success {missed.mean():.3f}")


if __name__ == "__main__":
    main()
