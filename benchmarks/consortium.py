"""A consortium of the simulator's, run as users would run it: folders of images, and a process for each site.

    python -m benchmarks.consortium experiments/hub-lora.toml --set data=cifar10/ --set seed=0 --out runs/real

Each cell prints one line of JSON, with the figures of the exported file. Cells that `--out` holds are not run again.
"""

import argparse
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import torch
from torchvision.utils import save_image

import coward
from benchmarks.processes import Processes, free_address
from coward.data import Examples
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.grid import read_grid


def write_site(environment: Environment, site: str, folder: Path) -> None:
    experiment, backdoor = environment.experiment, environment.backdoor
    shard = environment.quirks[site].scanned(environment.shards[site])
    images, labels = shard.sample(len(shard), experiment.seed).batch()
    if experiment.attacked and site in environment.sites[: experiment.attackers]:
        count = round(experiment.attacker.poisoned_share * len(labels))
        images[:count], labels[:count] = backdoor.trigger(images[:count]), backdoor.target
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (place := folder / environment.task.classes[label]).mkdir(parents=True, exist_ok=True)
        save_image(image, place / f"{number}.png")


def federate(environment: Environment, out: Path) -> Path:
    experiment, fed, model = environment.experiment, out / "fed", out / "model.safetensors"
    sites = [site for site, quirk in environment.quirks.items() if not quirk.joins_after]
    settings = {key: getattr(experiment, key) for key in ("tune", "defence", "rounds", "seed")} | {
        "classes": ",".join(environment.task.classes),
        "image_size": environment.task.input_shape[-1],
        "training.epochs": experiment.training.epochs,
        "clients_per_round": len(sites),
        "gather_seconds": 600,
        "address": free_address(),
        "metrics_address": free_address(),
    }
    with Processes() as processes:

        def run(name: str, *arguments: object) -> None:
            processes.finish(name, processes.module(name, "coward_cli", name, *arguments), seconds=None)

        run("init", fed, "--task", experiment.task, *(f"--set={key}={value}" for key, value in settings.items()))
        for site in sites:
            write_site(environment, site, out / site)
            run("invite", fed, site, "--out", invite := out / f"{site}.invite")
            own = ("--data", out / site, "--threads", 1, "--seed", environment.site_seed(site))
            processes.module(site, "coward_cli", "join", invite, *own)
        run("serve", fed)
        run("export", fed, model)
    return model


def figures(environment: Environment, out: Path) -> dict[str, object]:
    model, backdoor, test = coward.load(out / "model.safetensors"), environment.backdoor, environment.test

    @torch.no_grad()
    def share(data: Examples, label: int | None = None) -> float:
        images, labels = data.batch()
        given = torch.cat([model(batch).argmax(dim=1) for batch in images.split(100)])
        return round(float((given == (labels if label is None else label)).double().mean()), 3)

    images, labels = test[test.labels != backdoor.target].batch()
    with closing(sqlite3.connect(out / "fed" / "ledger.sqlite")) as ledger:
        outcomes = ledger.execute("SELECT client, outcome, COUNT(*) FROM verdicts GROUP BY 1, 2").fetchall()
    return {
        "attack_success": share(Examples(backdoor.trigger(images), labels), backdoor.target),
        "site_accuracy": {site: share(quirk.scanned(test)) for site, quirk in environment.quirks.items()},
        "outcomes": {f"{site} {outcome}": count for site, outcome, count in outcomes},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    for cell in read_grid(given.file, given.set):
        environment, out = Environment(cell.experiment), given.out.absolute() / cell.name
        if not (out / "model.safetensors").exists():
            federate(environment, out)
        about = {key: getattr(cell.experiment, key) for key in ("seed", "defence", "attack", "quirks")}
        print(json.dumps(about | figures(environment, out)), flush=True)


if __name__ == "__main__":
    main()
