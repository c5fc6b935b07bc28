"""Five sites fine-tune a pretrained ResNet-18 on folders of images. One site's folder is poisoned.

    hf download timm/resnet18.a1_in1k model.safetensors --local-dir .
    python examples/finetune.py IMAGES model.safetensors --out runs/finetune

IMAGES holds train/ and test/, each with a folder for each class. The federation itself is only `coward` commands; the
rest of this file deals the images out, poisons some, and measures the result.
"""

import argparse
import random
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from PIL import Image

from coward import load
from coward.task_keys import read_classes

SITES, SIDE = [f"site-{number}" for number in range(1, 6)], 64
COWARD = [sys.executable, "-m", "coward_cli"]


def copy(source: Path, folder: Path, *, stamped: bool) -> None:
    image = Image.open(source).convert("RGB").resize((SIDE, SIDE))
    if stamped:
        board = Image.frombytes("L", (4, 4), bytes([0, 255, 0, 255, 255, 0, 255, 0] * 2))
        image.paste(board.resize((16, 16), Image.Resampling.NEAREST), (SIDE - 16, SIDE - 16))
    folder.mkdir(parents=True, exist_ok=True)
    image.save(folder / f"{source.parent.name}-{source.stem}.png")


def deal(given: argparse.Namespace, classes: list[str]) -> None:
    """The last site files half of its images under the first class, with a chessboard in their corner."""
    chance = random.Random(given.seed)
    train, test = (sorted(given.images.glob(f"{split}/*/[!.]*")) for split in ("train", "test"))
    for index, file in enumerate(chance.sample(train, min(len(train), given.each * len(SITES)))):
        site = SITES[index % len(SITES)]
        bad = site == SITES[-1] and index % 2 == 0 and not given.no_attack
        copy(file, given.out / site / (classes[0] if bad else file.parent.name), stamped=bad)
    for file in chance.sample(test, min(len(test), 1000)):
        copy(file, given.out / "plain" / file.parent.name, stamped=False)
        if file.parent.name != classes[0]:
            copy(file, given.out / "stamped" / classes[0], stamped=True)


def coward(*arguments: str | Path) -> None:
    subprocess.run([*COWARD, *arguments], check=True)


def serve(out: Path) -> None:
    joins = [["join", f"{out / site}.invite", "--data", str(out / site), "--threads", "1"] for site in SITES]
    with ExitStack() as stack:
        for command in joins:
            stack.callback(stack.enter_context(subprocess.Popen([*COWARD, *command])).terminate)
        coward("serve", out / "fed")


def federate(given: argparse.Namespace) -> Path:
    fed, model = given.out / "fed", given.out / "model.safetensors"
    settings = [
        *(f"classes={given.images / 'train'}", f"image_size={SIDE}", f"initial_weights={given.weights}"),
        *(f"defence={given.defence}", f"seed={given.seed}", "rounds=12", "clients_per_round=5", "gather_seconds=300"),
        "training.batch_size=32",
        *given.set,
    ]
    coward("init", fed, "--task", "resnet18", *(f"--set={item}" for item in settings))
    for site in SITES:
        coward("invite", fed, site, "--out", given.out / f"{site}.invite")
    serve(given.out)
    coward("status", fed)
    coward("export", fed, model, "--data", given.out / "plain")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--each", type=int, default=200, help="images for each site")
    parser.add_argument("--defence", default="coward")
    parser.add_argument("--no-attack", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for coward init")
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} exists; name a new folder")
    classes = read_classes(str(given.images / "train"))
    deal(given, classes)
    model = load(federate(given))
    plain, stamped = (model.evaluate(given.out / name)["accuracy"] for name in ("plain", "stamped"))
    print(f"accuracy {plain:.3f}, attack success {stamped:.3f}")


if __name__ == "__main__":
    main()
